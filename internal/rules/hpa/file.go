package hpa

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/poolroll/poolroll/internal/quoted"
	"github.com/poolroll/poolroll/internal/rules/flaw"
	"github.com/poolroll/poolroll/internal/rules/strictyaml"
	"github.com/poolroll/poolroll/internal/text"
)

const (
	// FederatedLabel is on the local HPAs that poolroll keeps.
	FederatedLabel = "poolroll.io/federated"

	maxHPASize  = 64 << 10
	maxReplicas = 100_000
)

// Autoscaler is a HorizontalPodAutoscaler.
type Autoscaler = autoscalingv2.HorizontalPodAutoscaler

// Parse reads an autoscaling/v2 HorizontalPodAutoscaler, and keeps what a person would have written.
func Parse(name string, r io.Reader) (Autoscaler, error) {
	hpa, err := parse(r)
	return hpa, flaw.InFile(name, err)
}

func parse(r io.Reader) (hpa Autoscaler, err error) {
	data, err := io.ReadAll(io.LimitReader(r, maxHPASize+1))
	if err != nil {
		return hpa, err
	}
	if len(data) > maxHPASize {
		return hpa, fmt.Errorf("the file is larger than %d KiB; give only the HorizontalPodAutoscaler", maxHPASize>>10)
	}
	document, err := strictyaml.Read(bytes.NewReader(data))
	if err != nil {
		return hpa, err
	}
	if found := cmp.Or(
		flaw.UnlessEqual("kind", document.Text("kind"), "HorizontalPodAutoscaler"),
		flaw.UnlessEqual("apiVersion", document.Text("apiVersion"), "autoscaling/v2"),
	); found != nil {
		return hpa, found.In(document)
	}
	if data, err = unquote(data, document); err != nil {
		return hpa, err
	}
	if err := yaml.UnmarshalStrict(data, &hpa); err != nil {
		return hpa, cmp.Or(errors.Unwrap(err), err)
	}
	delete(hpa.Annotations, corev1.LastAppliedConfigAnnotation)
	hpa.ObjectMeta = metav1.ObjectMeta{
		Namespace:   cmp.Or(hpa.Namespace, metav1.NamespaceDefault),
		Name:        hpa.Name,
		Labels:      hpa.Labels,
		Annotations: hpa.Annotations,
	}
	hpa.Status = autoscalingv2.HorizontalPodAutoscalerStatus{}
	if found := checkHPA(hpa); found != nil {
		return hpa, found.In(document)
	}
	return hpa, nil
}

// unquote returns the file with its quoted numbers as numbers. Any other fault is left for the decoder to name.
func unquote(data []byte, document strictyaml.Document) ([]byte, error) {
	asJSON, unreadable := yaml.YAMLToJSONStrict(data)
	plain, err := quoted.Strip[Autoscaler](asJSON)
	if unclear, ok := errors.AsType[*quoted.Error](err); ok {
		return nil, (&flaw.Flaw{Path: unclear.Path, Message: unclear.Cause.Error()}).In(document)
	}
	if unreadable != nil || bytes.Equal(plain, asJSON) {
		return data, nil
	}
	return plain, err
}

func checkHPA(hpa Autoscaler) *flaw.Flaw {
	bounds := BoundsOf(&hpa)
	switch {
	case len(validation.IsDNS1123Subdomain(hpa.Name)) > 0:
		return flaw.At("name", "%s is no name for an HPA; use a-z, 0-9, - and .", text.Quote(hpa.Name)).Under("metadata")
	case len(validation.IsDNS1123Label(hpa.Namespace)) > 0:
		return flaw.At("namespace", "%s is no name for a namespace; use a-z, 0-9 and -", text.Quote(hpa.Namespace)).Under("metadata")
	case hpa.Spec.ScaleTargetRef.Kind == "" || hpa.Spec.ScaleTargetRef.Name == "":
		return flaw.At("scaleTargetRef", "give the kind and the name of what is to be scaled").Under("spec")
	case bounds.Min < 1:
		return flaw.At("minReplicas", "a federated HPA does not scale to zero; write 1 or more").Under("spec")
	case bounds.Max < bounds.Min || bounds.Max > maxReplicas:
		return flaw.At("maxReplicas", "write a number from minReplicas to %d", maxReplicas).Under("spec")
	}
	return nil
}
