package runs

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

// TerraformChange is what keeps the next terraform apply from undoing a pool's
// upgrade, or from rolling its nodes again.
type TerraformChange struct {
	Pool string `json:"pool"`
	// Resource is the type of the resource that holds the pool's version or image.
	Resource string `json:"resource"`
	// Set are that resource's new values, and Ignore the line that leaves them to
	// poolroll instead. There is none for a module's resource, which cannot take one.
	Set    []string `json:"set"`
	Ignore string   `json:"ignore"`
	Note   string   `json:"note,omitempty"`
	// Address is the pool's resource, if the file names it.
	Address string `json:"address,omitempty"`
	// Modules has the same in the inputs of each usual module that the pool may come from.
	Modules []TerraformInputs `json:"modules,omitempty"`
}

// TerraformInputs is a TerraformChange in the inputs of one module.
type TerraformInputs struct {
	// Source is the module's name in the Terraform registry.
	Source string `json:"source"`
	// In says where in the module's call the inputs go.
	In   string   `json:"in"`
	Set  []string `json:"set"`
	Note string   `json:"note,omitempty"`
}

// TerraformChanges has one for each pool that the run has upgraded, on the clouds whose resources are known here.
func (s Status) TerraformChanges() (changes []TerraformChange) {
	for _, pool := range s.Pools {
		if pool.Phase == PhaseSucceeded && pool.Location.Provider == (spec.ProviderLocation{}) && !pool.Karpenter && !pool.onlyRenews() {
			changes = append(changes, pool.terraformChange())
		}
	}
	return changes
}

func (p PoolStatus) terraformChange() TerraformChange {
	if p.ControlPlane {
		return p.controlPlaneChange()
	}
	address := spec.ParseTerraformAddress(p.TerraformAddress)
	resource := p.terraformResource(address.Kind)
	change := TerraformChange{
		Pool: p.String(), Address: p.TerraformAddress, Resource: resource.kind, Set: assignments(resource.values),
		Modules: p.moduleInputs(address),
	}
	var notes []string
	if group := cmp.Or(p.Group, p.Name); group != p.Name {
		notes = append(notes, "The pool is now named "+group+". Change its name, remove the old one from the state, and import the new one.",
			"Apply nothing until terraform plan shows no change to it.")
		if p.Location.Cloud() == spec.CloudGKE {
			notes = append(notes, "Add its labels poolroll-pool and poolroll-generation to resource_labels, "+
				"and leave initial_node_count out or ignore it, since a change to either recreates its nodes.")
		}
	}
	notes = append(notes, resource.note)
	// Terragrunt runs a module as the root, so an address outside any module may still be a module's.
	if inModule := address.Modules != "" || address.Kind != "" && len(change.Modules) > 0; !inModule && !resource.unignorable {
		change.Ignore = ignoreLine(resource.values)
		notes = append(notes, resource.ignoreNote)
	}
	change.Note = strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), " ")
	return change
}

func (p PoolStatus) controlPlaneChange() TerraformChange {
	change := TerraformChange{Pool: p.String(), Resource: "aws_eks_cluster", Note: "Raise the addon_version of each aws_eks_addon that pins one."}
	attribute := "version"
	switch p.Location.Cloud() {
	case spec.CloudAKS:
		change.Resource, attribute, change.Note = "azurerm_kubernetes_cluster", "kubernetes_version", ""
	case spec.CloudGKE:
		change.Resource, attribute, change.Note = "google_container_cluster", "min_master_version", ""
	}
	values := []terraformValue{textValue(attribute, p.To.Version)}
	change.Set, change.Ignore = assignments(values), ignoreLine(values)
	return change
}

// terraformResource is where Terraform holds a pool's release.
type terraformResource struct {
	kind   string
	values []terraformValue
	// ignoreNote goes with the ignore_changes line. unignorable is set where no line could name the values.
	note, ignoreNote string
	unignorable      bool
}

// terraformResource takes the type of the pool's resource, which is "" if the file does not name it.
func (p PoolStatus) terraformResource(known string) terraformResource {
	cloud := p.Location.Cloud()
	switch {
	case cloud == spec.CloudAKS:
		return p.aksResource(known)
	case cloud == spec.CloudGKE:
		return p.gkeResource(known)
	case p.onAmazonsImage():
		values := []terraformValue{textValue("version", p.To.Version), textValue("release_version", p.To.Pin)}
		return terraformResource{kind: "aws_eks_node_group", values: values}
	}
	return terraformResource{
		kind: "aws_launch_template", values: []terraformValue{textValue("image_id", p.To.Image)},
		ignoreNote: "If the group pins its template's version, have it ignore launch_template[0].version.",
	}
}

// onAmazonsImage reports whether EKS picks the pool's AMI, by a release version.
func (p PoolStatus) onAmazonsImage() bool { return p.To.Pin != "" && !p.SelfManaged }

func (p PoolStatus) aksResource(known string) terraformResource {
	resource := terraformResource{
		kind: cmp.Or(known, "azurerm_kubernetes_cluster_node_pool"),
		note: "If the pool was written as a bare minor, write the new minor, which poolroll has put back. " +
			"Otherwise write the whole version, or AKS may move the pool to a newer patch.",
	}
	attribute := "orchestrator_version"
	switch known {
	case "":
		resource.ignoreNote = "In a cluster's default_node_pool, ignore default_node_pool[0].orchestrator_version."
	case "azurerm_kubernetes_cluster":
		attribute = "default_node_pool[0].orchestrator_version"
	case "azapi_resource", "azapi_update_resource":
		// The body is the pool's own, or a cluster's with a list of pools.
		attribute = "orchestratorVersion"
		resource.unignorable = true
	}
	resource.values = []terraformValue{textValue(attribute, p.To.Version)}
	return resource
}

func (p PoolStatus) gkeResource(known string) terraformResource {
	resource := terraformResource{kind: cmp.Or(known, "google_container_node_pool"), values: p.gkeValues("node_config[0].image_type")}
	if known == "google_container_cluster" {
		resource.note = "These go in the pool's node_pool block, or its own resource if another state has one. The default pool has node_version."
		resource.unignorable = true
	}
	return resource
}

func (p PoolStatus) gkeValues(imageType string) []terraformValue {
	values := []terraformValue{textValue("version", p.To.Version)}
	if !strings.EqualFold(p.From.Image, p.To.Image) {
		values = append(values, textValue(imageType, p.To.Image))
	}
	return values
}

// terraformValue is an attribute or an input, and its value in Terraform's language.
type terraformValue struct{ name, literal string }

func textValue(name, text string) terraformValue {
	// These would start a template.
	return terraformValue{name, strings.NewReplacer("${", "$${", "%{", "%%{").Replace(strconv.Quote(text))}
}

func assignments(values []terraformValue) (lines []string) {
	for _, value := range values {
		lines = append(lines, value.name+" = "+value.literal)
	}
	return lines
}

func ignoreLine(values []terraformValue) string {
	var names []string
	for _, value := range values {
		names = append(names, value.name)
	}
	return "lifecycle { ignore_changes = [" + strings.Join(names, ", ") + "] }"
}
