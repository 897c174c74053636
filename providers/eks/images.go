package eks

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/poolroll/poolroll/providers/internal/parse"
)

// image is an AMI. One that was deregistered or made private has only its id.
type image struct {
	id, name, description, architecture string
	available                           bool
	rootDevice, created                 string
	// minor is the Kubernetes version in the name, and build the date or number that follows it.
	minor, build string
	// system is empty for a Linux image whose name does not tell.
	system system
	// family is zero unless Amazon publishes the image for EKS.
	family family
	// release is EKS's release version, where that is known.
	release string
}

func newImage(ami ec2types.Image) image {
	found := image{
		id: aws.ToString(ami.ImageId), name: aws.ToString(ami.Name), description: aws.ToString(ami.Description),
		architecture: string(ami.Architecture), available: ami.State == ec2types.ImageStateAvailable,
		rootDevice: aws.ToString(ami.RootDeviceName), created: aws.ToString(ami.CreationDate),
	}
	// EC2 answers in lower case, and the SDK's constant has a capital.
	if strings.EqualFold(string(ami.Platform), string(ec2types.PlatformValuesWindows)) {
		found.system = windows
	}
	for _, known := range imageNames {
		if !known.pattern.MatchString(found.name) {
			continue
		}
		expand := func(template string) string { return known.pattern.ReplaceAllString(found.name, template) }
		found.minor = expand("${minor}")
		found.build = expand("${build}")
		found.system = known.family.system
		// A private build from Amazon's scripts has the same name, and Amazon's next image is not its successor.
		if aws.ToString(ami.ImageOwnerAlias) == "amazon" {
			found.family = known.family
			found.release = expand("${release}")
			found.family.folder = strings.Replace(expand(known.family.folder), "aarch64", "arm64", 1)
		}
	}
	return found
}

func (i image) String() string { return cmp.Or(i.name, i.id, "an unknown image") }

// predates reports whether i is known to be an earlier build than other, of the same system and minor.
func (i image) predates(other image) bool {
	alike := i.minor != "" && i.minor == other.minor && i.system == other.system
	return alike && slices.Compare(parse.Numbers(i.build), parse.Numbers(other.build)) < 0
}

// sharesSystem reports whether user data that was written for one image may suit the other.
func (i image) sharesSystem(other image) bool {
	switch {
	case i.name == "" || other.name == "":
		return true
	case i.system == "" || other.system == "":
		return i.system != windows && other.system != windows
	}
	return i.system == other.system
}

func (p *provider) imageByID(ctx context.Context, id string) (image, error) {
	if known, ok := p.images.Load(id); ok {
		return known.(image), nil
	}
	out, err := p.ec2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}})
	if hasCode(err, "InvalidAMIID.") || err == nil && len(out.Images) == 0 {
		return image{id: id}, nil
	}
	if err != nil {
		return image{}, classify(err, "read image %s", id)
	}
	found := newImage(out.Images[0])
	if found.available {
		p.images.Store(id, found)
	}
	return found, nil
}

// namedImage finds the image that an upgrade file names, by id or by name.
func (p *provider) namedImage(ctx context.Context, name string) (image, error) {
	if strings.HasPrefix(name, "ami-") {
		p.images.Delete(name) // it may have been deregistered since
		return p.imageByID(ctx, name)
	}
	// Anyone can publish an image under any name, so only these owners count.
	var matches []image
	pages := ec2.NewDescribeImagesPaginator(p.ec2, &ec2.DescribeImagesInput{
		Owners: []string{"self", "amazon"}, IncludeDeprecated: new(true),
		Filters: []ec2types.Filter{{
			Name: new("name"), Values: []string{strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`).Replace(name)},
		}},
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return image{}, classify(err, "look for image %q", name)
		}
		for _, ami := range page.Images {
			matches = append(matches, newImage(ami))
		}
	}
	if len(matches) != 1 {
		return image{}, refuse("%d images of Amazon or of this account in %s are named %q; set target.image to an AMI id",
			len(matches), p.region, name)
	}
	return matches[0], nil
}

// latestImage returns the image that Amazon recommends, and false if the family has none for the minor.
func (p *provider) latestImage(ctx context.Context, f family, minor string) (image, bool, error) {
	if f.latest == recommended {
		return p.recommendedImage(ctx, f, minor)
	}
	id, err := p.parameter(ctx, f.parameter(minor, f.latest, "image_id"))
	if err != nil || id == "" {
		return image{}, false, err
	}
	latest, err := p.imageByID(ctx, id)
	return latest, true, err
}

// recommendedImage reads the id and the release version in one answer, so that they belong together.
func (p *provider) recommendedImage(ctx context.Context, f family, minor string) (image, bool, error) {
	name := f.parameter(minor, recommended, "")
	value, err := p.parameter(ctx, name)
	if err != nil || value == "" {
		return image{}, false, err
	}
	var entry struct {
		ID      string `json:"image_id"`
		Release string `json:"release_version"`
	}
	if err := json.Unmarshal([]byte(value), &entry); err != nil || entry.ID == "" {
		return image{}, false, refuse("parameter %s names no image_id; set target.image to an AMI id", name)
	}
	latest, err := p.imageByID(ctx, entry.ID)
	latest.release = entry.Release
	return latest, true, err
}

var describedPatch = regexp.MustCompile(`\(k8s: (1\.\d+\.\d+)[,)]`)

// describedRelease is the patch version and the build, or "" if the description has no patch version.
func (i image) describedRelease() string {
	if patch := describedPatch.FindStringSubmatch(i.description); patch != nil {
		return patch[1] + "-" + i.build
	}
	return ""
}

// releaseVersion returns the name by which a managed node group asks for an image of Amazon's.
func (p *provider) releaseVersion(ctx context.Context, of image) (string, error) {
	if of.release != "" {
		return of.release, nil
	}
	name := of.family.parameter(of.minor, of.name, "release_version")
	if release, err := p.parameter(ctx, name); err != nil || release != "" {
		return release, err
	}
	// No source shows that parameter for every image.
	if release := of.describedRelease(); release != "" {
		return release, nil
	}
	return "", refuse("the release version of image %s is neither in its description nor in parameter %s; set target.image to latest",
		of, name)
}

// parameter returns "" if there is none of that name.
func (p *provider) parameter(ctx context.Context, name string) (string, error) {
	out, err := p.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	if hasCode(err, "ParameterNotFound") {
		return "", nil
	}
	if err != nil {
		return "", classify(err, "read parameter %s", name)
	}
	return aws.ToString(out.Parameter.Value), nil
}
