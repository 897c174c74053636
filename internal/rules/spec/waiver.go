package spec

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/poolroll/poolroll/internal/lists"
	"github.com/poolroll/poolroll/internal/rules/flaw"
	"github.com/poolroll/poolroll/internal/text"
)

// Waiver accepts the findings of one code: for one Object, or else for all objects of
// a Namespace, an OwnerKind or both. A release that knows only Object finds that empty
// in a wide waiver, and so accepts nothing by it.
type Waiver struct {
	Code Code `json:"code" yaml:"code"`
	// Object is NAMESPACE/NAME, or the name of an object that has no namespace.
	Object string `json:"object" yaml:"object"`
	// Reason is for whoever reads the file.
	Reason string `json:"reason,omitempty" yaml:"reason"`
	// Namespace is that of the finding's object.
	Namespace string `json:"namespace,omitempty" yaml:"namespace" empty:"widens"`
	// OwnerKind is the kind of the finding's object, in any letter case. For a finding
	// about pods that is their workload's kind, and Pod if they have no controller.
	OwnerKind string `json:"ownerKind,omitempty" yaml:"ownerKind" empty:"widens"`
}

// Waived reports whether a waiver accepts this code for this object.
func Waived(waivers []Waiver, code Code, object Object) bool {
	return slices.ContainsFunc(waivers, func(w Waiver) bool { return w.Code == code && w.covers(object) })
}

// WaiverIndex holds waivers by what they name, for asking about many objects.
type WaiverIndex struct{ byScope map[Waiver][]Waiver }

// IndexWaivers builds a WaiverIndex.
func IndexWaivers(waivers []Waiver) WaiverIndex {
	return WaiverIndex{lists.GroupBy(waivers, func(w Waiver) Waiver {
		if IsWide(w) {
			return Waiver{Code: w.Code, Namespace: w.Namespace}
		}
		return Waiver{Code: w.Code, Object: w.Object}
	})}
}

// Waived is the function Waived, for the waivers of the index.
func (x WaiverIndex) Waived(code Code, object Object) bool {
	scopes := []Waiver{{Code: code, Object: object.path()}, {Code: code, Namespace: object.Namespace}, {Code: code}}
	return slices.ContainsFunc(scopes, func(scope Waiver) bool { return Waived(x.byScope[scope], code, object) })
}

func (w Waiver) covers(object Object) bool {
	if !IsWide(w) {
		return w.Object == object.path()
	}
	return (w.Namespace == "" || w.Namespace == object.Namespace) && (w.OwnerKind == "" || strings.EqualFold(w.OwnerKind, object.Kind))
}

// IsWide reports whether a waiver names a namespace or a kind in place of one object.
func IsWide(w Waiver) bool { return w.Object == "" && (w.Namespace != "" || w.OwnerKind != "") }

// WaiverScope says in words which objects a waiver is for.
func WaiverScope(w Waiver) string {
	switch {
	case !IsWide(w):
		return w.Object
	case w.OwnerKind == "":
		return "everything in namespace " + w.Namespace
	case w.Namespace == "":
		return "every " + w.OwnerKind
	}
	return "every " + w.OwnerKind + " in namespace " + w.Namespace
}

// WaiverYAML writes a waiver, without its reason, as an item of the file's list.
func WaiverYAML(w Waiver) string {
	item := "{code: " + string(w.Code)
	for _, entry := range [][2]string{{"object", w.Object}, {"namespace", w.Namespace}, {"ownerKind", w.OwnerKind}} {
		key, value := entry[0], entry[1]
		if strings.EqualFold(value, "null") {
			value = text.Quote(value)
		}
		if value != "" {
			item += ", " + key + ": " + value
		}
	}
	return item + "}"
}

var objectKind = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,62}$`)

func (w Waiver) check() *flaw.Flaw {
	switch {
	case !slices.Contains(Codes(), w.Code):
		return flaw.At("code", "%s is not a finding's code; copy the one in brackets from poolroll plan", text.Quote(string(w.Code)))
	case IsFinal(w.Code):
		return flaw.At("code", "%s cannot be waived, since it leaves nothing to try; remove the waiver", w.Code)
	case IsWide(w):
		return w.checkWide()
	case w.Object == "":
		return flaw.At("object", "missing, so nothing says what is waived; give object, or else namespace, ownerKind or both")
	case w.Namespace != "" || w.OwnerKind != "":
		return flaw.At("object", "it cannot go with namespace or ownerKind; keep object to waive that one, or remove it to waive all that match")
	case strings.ContainsAny(w.Object, "* ") || strings.Count(w.Object, "/") > 1:
		return flaw.At("object", "%s does not name one object; write NAMESPACE/NAME, or the name alone if it has no namespace. "+
			"For many, give namespace or ownerKind in its place", text.Quote(w.Object))
	}
	return nil
}

func (w Waiver) checkWide() *flaw.Flaw {
	switch {
	case w.Namespace != "" && len(validation.IsDNS1123Label(w.Namespace)) > 0:
		return flaw.At("namespace", "%s is not the name of a namespace; write one name, in lower case and with no wildcard", text.Quote(w.Namespace))
	case w.OwnerKind != "" && !objectKind.MatchString(w.OwnerKind):
		return flaw.At("ownerKind", "%s is not a kind; write the one word that poolroll plan prints before the object's name, such as StatefulSet",
			text.Quote(w.OwnerKind))
	}
	return nil
}
