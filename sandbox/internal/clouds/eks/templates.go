package eks

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"time"
)

// creator stands for whoever made a template or a version.
const creator = "arn:aws:iam::" + account + ":user/admin"

type launchTemplate struct {
	id, name       string
	versions       []templateVersion // version n is at n-1
	defaultVersion int
	// launched are the instances that EC2 still lists.
	launched []*instance
}

type templateVersion struct {
	TemplateID   string       `xml:"launchTemplateId"`
	TemplateName string       `xml:"launchTemplateName"`
	Number       int          `xml:"versionNumber"`
	Description  string       `xml:"versionDescription,omitempty"`
	CreateTime   time.Time    `xml:"createTime"`
	CreatedBy    string       `xml:"createdBy"`
	Default      bool         `xml:"defaultVersion"`
	Data         templateData `xml:"launchTemplateData"`
}

type templateData struct {
	ImageID      string `xml:"imageId,omitempty"`
	InstanceType string `xml:"instanceType,omitempty"`
	// UserData is a nodeConfig. Without one, a self-managed machine never joins.
	UserData     string        `xml:"userData,omitempty"`
	BlockDevices *blockDevices `xml:"blockDeviceMappingSet"`
	// These are described, and do nothing to a machine.
	Profile        *instanceProfile           `xml:"iamInstanceProfile"`
	SecurityGroups *itemSet[string]           `xml:"securityGroupIdSet"`
	Tags           *itemSet[tagSpecification] `xml:"tagSpecificationSet"`
}

// itemSet is a list that EC2 leaves out unless it has items.
type itemSet[T any] struct {
	Items []T `xml:"item"`
}

func setOf[T any](items []T) *itemSet[T] {
	if len(items) == 0 {
		return nil
	}
	return &itemSet[T]{items}
}

type tagSpecification struct {
	ResourceType string        `xml:"resourceType"`
	Tags         []resourceTag `xml:"tagSet>item"`
}

type resourceTag struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

func readTagSpecifications(data form) *itemSet[tagSpecification] {
	var all []tagSpecification
	for _, sent := range data.structures("TagSpecification") {
		specification := tagSpecification{ResourceType: sent.get("ResourceType")}
		for _, tag := range sent.structures("Tag") {
			specification.Tags = append(specification.Tags, resourceTag{tag.get("Key"), tag.get("Value")})
		}
		all = append(all, specification)
	}
	return setOf(all)
}

// nodeConfig stands for what user data tells the kubelet.
type nodeConfig struct {
	Cluster string            `json:"cluster"`
	Labels  map[string]string `json:"labels,omitempty"`
	Taints  []taint           `json:"taints,omitempty"`
}

func (d templateData) nodeConfig() (nodeConfig, bool) {
	var parsed nodeConfig
	text, err := base64.StdEncoding.DecodeString(d.UserData)
	ok := err == nil && json.Unmarshal(text, &parsed) == nil
	return parsed, ok
}

func (r *region) newTemplate(name string, data templateData) *launchTemplate {
	t := &launchTemplate{id: "lt-0" + randomHex(16), name: name, defaultVersion: 1}
	t.add(data, "Nodes of "+name)
	r.templates = append(r.templates, t)
	return t
}

func (t *launchTemplate) add(data templateData, description string) templateVersion {
	version := templateVersion{
		TemplateID: t.id, TemplateName: t.name, Number: len(t.versions) + 1, Description: description, Data: data,
		CreateTime: time.Now().UTC().Truncate(time.Second), CreatedBy: creator,
	}
	t.versions = append(t.versions, version)
	return version
}

func (t *launchTemplate) version(name string) (templateVersion, *apiError) {
	number, err := strconv.Atoi(name)
	switch {
	case name == "$Latest":
		number = len(t.versions)
	case name == "$Default" || name == "":
		number = t.defaultVersion
	case err != nil || number < 1 || number > len(t.versions):
		return templateVersion{}, badRequest("InvalidLaunchTemplateId.VersionNotFound", "Could not find launch template version %s for template %s.", name, t.id)
	}
	version := t.versions[number-1]
	version.Default = number == t.defaultVersion
	return version, nil
}

func (r *region) template(id, name string) (*launchTemplate, *apiError) {
	if (id == "") == (name == "") {
		return nil, badRequest("InvalidParameterCombination", "Either a launch template ID or a launch template name must be specified, but not both.")
	}
	if t := find(r.templates, func(t *launchTemplate) bool { return t.id == id || t.name == name }); t != nil {
		return t, nil
	}
	if id != "" {
		return nil, badRequest("InvalidLaunchTemplateId.NotFound", "The specified launch template, with template ID %s, does not exist.", id)
	}
	return nil, badRequest("InvalidLaunchTemplateName.NotFoundException", "The specified launch template, with template name %s, does not exist.", name)
}

// resolve returns the version that a reference means now.
func (r *region) resolve(id, name, version string) (templateVersion, *apiError) {
	t, refusal := r.template(id, name)
	if refusal != nil {
		return templateVersion{}, refusal
	}
	return t.version(version)
}

func (r *region) describeTemplateVersions(f form) (any, *apiError) {
	t, refusal := r.template(f.get("LaunchTemplateId"), f.get("LaunchTemplateName"))
	if refusal != nil {
		return nil, refusal
	}
	names := f.list("LaunchTemplateVersion")
	if len(names) == 0 {
		low, high := 1, len(t.versions)
		if refusal := f.readInts(map[string]*int{"MinVersion": &low, "MaxVersion": &high}); refusal != nil {
			return nil, refusal
		}
		for number := min(high, len(t.versions)); number >= max(low, 1); number-- {
			names = append(names, strconv.Itoa(number))
		}
	}
	var versions []templateVersion
	for _, name := range names {
		version, refusal := t.version(name)
		if refusal != nil {
			return nil, refusal
		}
		if meant := imageByID(version.Data.ImageID); meant != nil && f.get("ResolveAlias") == "true" {
			version.Data.ImageID = meant.ID
		}
		versions = append(versions, version)
	}
	versions, next, refusal := page(versions, f.get("NextToken"), f.get("MaxResults"), shortPage)
	return struct {
		Versions []templateVersion `xml:"launchTemplateVersionSet>item"`
		Next     string            `xml:"nextToken,omitempty"`
	}{versions, next}, refusal
}

func (r *region) createTemplateVersion(f form) (any, *apiError) {
	mismatch := badRequest("IdempotentParameterMismatch", "The client token was used with other parameters.")
	return r.once(f.get("ClientToken"), url.Values(f).Encode(), mismatch, func() (any, *apiError) {
		t, refusal := r.template(f.get("LaunchTemplateId"), f.get("LaunchTemplateName"))
		if refusal != nil {
			return nil, refusal
		}
		// Without a source nothing is inherited.
		var source templateVersion
		if f.has("SourceVersion") {
			if source, refusal = t.version(f.get("SourceVersion")); refusal != nil {
				return nil, refusal
			}
		}
		sent := f.under("LaunchTemplateData")
		switch {
		case len(sent) == 0:
			return nil, badRequest("MissingParameter", "The request must contain the parameter LaunchTemplateData")
		case len(f.get("VersionDescription")) > 255:
			return nil, badRequest("InvalidParameterValue", "The version description is longer than 255 characters.")
		}
		return struct {
			Version templateVersion `xml:"launchTemplateVersion"`
		}{t.add(templateData{
			ImageID:      cmp.Or(sent.get("ImageId"), source.Data.ImageID),
			InstanceType: cmp.Or(sent.get("InstanceType"), source.Data.InstanceType),
			UserData:     cmp.Or(sent.get("UserData"), source.Data.UserData),
			BlockDevices: cmp.Or(readBlockDevices(sent), source.Data.BlockDevices.inherited()),

			Profile:        cmp.Or(readProfile(sent), source.Data.Profile),
			SecurityGroups: cmp.Or(setOf(sent.list("SecurityGroupId")), source.Data.SecurityGroups),
			Tags:           cmp.Or(readTagSpecifications(sent), source.Data.Tags),
		}, f.get("VersionDescription"))}, nil
	})
}

func (r *region) modifyTemplate(f form) (any, *apiError) {
	t, refusal := r.template(f.get("LaunchTemplateId"), f.get("LaunchTemplateName"))
	if refusal != nil {
		return nil, refusal
	}
	version, refusal := t.version(f.get("SetDefaultVersion"))
	if refusal != nil {
		return nil, refusal
	}
	t.defaultVersion = version.Number
	return templateReply{t.describe()}, nil
}

type describedTemplate struct {
	ID         string    `xml:"launchTemplateId"`
	Name       string    `xml:"launchTemplateName"`
	CreateTime time.Time `xml:"createTime"`
	CreatedBy  string    `xml:"createdBy"`
	Default    int       `xml:"defaultVersionNumber"`
	Latest     int       `xml:"latestVersionNumber"`
}

func (t *launchTemplate) describe() describedTemplate {
	return describedTemplate{t.id, t.name, t.versions[0].CreateTime, creator, t.defaultVersion, len(t.versions)}
}

func (r *region) describeTemplates(f form) (any, *apiError) {
	if f.has("Filter.1.Name") {
		return nil, badRequest("InvalidParameterValue", "The sandbox does not filter launch templates: name them.")
	}
	var named []*launchTemplate
	for _, id := range f.list("LaunchTemplateId") {
		t, refusal := r.template(id, "")
		if refusal != nil {
			return nil, refusal
		}
		named = append(named, t)
	}
	for _, name := range f.list("LaunchTemplateName") {
		t, refusal := r.template("", name)
		if refusal != nil {
			return nil, refusal
		}
		named = append(named, t)
	}
	var all []describedTemplate
	for _, t := range r.templates {
		if named == nil || slices.Contains(named, t) {
			all = append(all, t.describe())
		}
	}
	all, next, refusal := page(all, f.get("NextToken"), f.get("MaxResults"), shortPage)
	return struct {
		Templates []describedTemplate `xml:"launchTemplates>item"`
		Next      string              `xml:"nextToken,omitempty"`
	}{all, next}, refusal
}
