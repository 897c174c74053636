package eks

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// A version that poolroll adds keeps its source's description, since Terraform answers another
// one on the latest version with a new version, and so with a roll. It is found again by what it
// launches, and the group's record has its number.
//
// A template may serve other groups too, and a new version is at once their $Latest. A copy of
// the old one then follows it, and only in that case does the first say where it came from, so
// that a crash between the two loses nothing. Earlier releases wrote these on all their versions.
const (
	imageVersionFormat = "poolroll: version %d with image %s latest=%d shared=%t"
	copyFormat         = "poolroll: copy of version %d"
)

// note is what a description of poolroll's says. It is zero for any other.
type note struct {
	source int64
	// displaced is the version that was $Latest before, and shared whether other groups followed it.
	displaced int64
	shared    bool
}

func (v templateVersion) note() note {
	var n note
	var imageID string
	if _, err := fmt.Sscanf(v.description, imageVersionFormat, &n.source, &imageID, &n.displaced, &n.shared); err == nil {
		return n
	}
	if _, err := fmt.Sscanf(v.description, copyFormat, &n.source); err == nil {
		return note{source: n.source}
	}
	return note{}
}

// sameAs reports whether two versions launch the same.
func (v templateVersion) sameAs(other templateVersion) bool {
	return reflect.DeepEqual(v.data, other.data)
}

// derivesFrom reports whether v launches what source does, but for the image. old is the source's.
func (v templateVersion) derivesFrom(source templateVersion, old image) bool {
	imageless := func(of templateVersion) ec2types.ResponseLaunchTemplateData {
		data := *of.data
		data.ImageId = nil
		data.BlockDeviceMappings = old.withoutRootSnapshot(data.BlockDeviceMappings)
		return data
	}
	return reflect.DeepEqual(imageless(v), imageless(source))
}

// versionsFrom returns a template's versions from a number on, oldest first.
func (p *provider) versionsFrom(ctx context.Context, template templateVersion, first int64) ([]templateVersion, error) {
	versions, err := p.templateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateId: &template.id, MinVersion: new(versionText(first)),
	})
	if err == nil && len(versions) == 0 {
		err = refuse("launch template %s does not exist any more", template.name)
	}
	slices.SortFunc(versions, func(a, b templateVersion) int { return cmp.Compare(a.number, b.number) })
	return versions, err
}

// versionWithImage finds or adds the version that is source with another image,
// and leaves $Latest meaning what it did to the other groups that follow it.
func (p *provider) versionWithImage(ctx context.Context, g *group, source templateVersion, imageID string) (int64, error) {
	if source.image == imageID {
		return source.number, nil
	}
	versions, err := p.versionsFrom(ctx, source, source.number)
	if err != nil {
		return 0, err
	}
	old, err := p.imageByID(ctx, source.image)
	if err != nil {
		return 0, err
	}
	shared, err := p.usedByOtherGroups(ctx, g, source, versionLatest)
	if err != nil {
		return 0, err
	}
	latest := versions[len(versions)-1]
	// Terraform compares with the latest version, so an earlier one will do only if ours cannot stay the latest.
	if !shared && !latest.note().shared {
		versions = []templateVersion{latest}
	}
	var made templateVersion
	for _, version := range versions {
		if version.image == imageID && version.derivesFrom(source, old) {
			made = version
		}
	}
	if made.number == 0 {
		// The number is noted first, for a crash, and again, since EC2 skips those of deleted versions.
		if err := p.recordAdded(ctx, g, latest.number+1); err != nil {
			return 0, err
		}
		made, err = p.addImageVersion(ctx, source, latest, imageID, shared)
		if err != nil {
			return 0, err
		}
		if err := p.recordAdded(ctx, g, made.number); err != nil {
			return 0, err
		}
		latest = made
	}
	if owed := latest.note(); owed.shared {
		err = p.makeLatest(ctx, source.id, owed.displaced, latest)
	}
	return made.number, err
}

func (p *provider) addImageVersion(
	ctx context.Context, source, latest templateVersion, imageID string, shared bool,
) (templateVersion, error) {
	if shared {
		meant := latest.number
		if owed := latest.note(); owed.shared {
			meant = owed.displaced
		}
		return p.addVersion(ctx, source, latest, imageID, fmt.Sprintf(imageVersionFormat, source.number, imageID, meant, true))
	}
	description, err := p.ownersDescription(ctx, source)
	if err != nil {
		return templateVersion{}, err
	}
	return p.addVersion(ctx, source, latest, imageID, description)
}

// makeLatest adds a copy of a version after latest.
func (p *provider) makeLatest(ctx context.Context, id string, number int64, latest templateVersion) error {
	source, err := p.templateVersion(ctx, id, versionText(number))
	if err != nil {
		return err
	}
	description, err := p.ownersDescription(ctx, source)
	if err != nil {
		return err
	}
	_, err = p.addVersion(ctx, source, latest, source.image, description)
	return err
}

// ownersDescription follows poolroll's notes back to the owner's words. They are lost if that version was deleted.
func (p *provider) ownersDescription(ctx context.Context, version templateVersion) (string, error) {
	for source := version.note().source; source > 0 && source < version.number; source = version.note().source {
		found, err := p.findVersion(ctx, version.id, versionText(source))
		if err != nil || len(found) == 0 {
			return "", err
		}
		version = found[0]
	}
	return version.description, nil
}

func (p *provider) addVersion(ctx context.Context, source, latest templateVersion, imageID, description string) (templateVersion, error) {
	devices, err := p.blockDevicesFor(ctx, source, imageID)
	if err != nil {
		return templateVersion{}, err
	}
	request := &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateId: &source.id, SourceVersion: new(versionText(source.number)),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{InstanceType: source.data.InstanceType, BlockDeviceMappings: devices},
		// Groups that share the template and roll at once get one version between them.
		// The hour keeps EC2 from answering for long with a version that was deleted since.
		ClientToken: new(digest(fmt.Sprintln(source.id, source.number, latest.number, imageID, description, time.Now().Unix()/3600))),
	}
	if imageID != "" {
		request.LaunchTemplateData.ImageId = &imageID
	}
	if description != "" {
		request.VersionDescription = &description
	}
	out, err := p.ec2.CreateLaunchTemplateVersion(ctx, request)
	if err != nil {
		return templateVersion{}, classify(err, "add a version to launch template %s", source.name)
	}
	return newTemplateVersion(*out.LaunchTemplateVersion), nil
}
