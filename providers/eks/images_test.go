package eks

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/poolroll/poolroll/internal/rules/nodepool"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/testkit/sandboxtest"
	"github.com/poolroll/poolroll/providers"
)

// No pool here needs a machine, unless a spare depends on it.
func TestImagesAndTemplates(t *testing.T) {
	const (
		windows, nvidia = `"amiType":"WINDOWS_CORE_2022_x86_64"`, `"amiType":"AL2023_x86_64_NVIDIA"`
		al2, withdrawn  = `"amiType":"AL2_x86_64","version":"1.32"`, `"amiType":"AL2023_x86_64_NEURON","version":"1.36","latest":true`
		custom, newest  = `"amiType":"CUSTOM"`, `"version":"1.36","latest":true`
	)
	timings := sandboxtest.Timings{Boot: 200 * time.Millisecond, Delete: 100 * time.Millisecond}
	faults := sandboxtest.Faults{Throttle: 0.05, LoseReplies: 0.2}
	box := sandboxtest.Start(t, sandboxtest.Spec{Clusters: []sandboxtest.Cluster{{
		Name: "east", Cloud: "eks", Timings: timings, Faults: faults,
		Pools: []sandboxtest.Pool{
			pool("behind", 1, false, ``), pool("current", 1, false, `"version":"1.36"`), pool("newest", 1, false, newest),
			pool("own", 0, true, ``), pool("own-newest", 0, true, newest), pool("far-behind", 1, false, `"version":"1.35","latest":true`),
			pool("windows", 0, false, windows), pool("own-windows", 0, true, windows), pool("nvidia", 0, false, nvidia),
			pool("al2", 0, false, al2), pool("own-al2", 0, true, al2), pool("rocket", 0, false, `"amiType":"BOTTLEROCKET_x86_64"`),
			pool("withdrawn", 0, false, withdrawn), pool("own-withdrawn", 0, true, withdrawn),
			pool("custom", 0, false, custom), pool("own-custom", 0, true, custom), pool("on-amazon", 0, false, custom),

			pool("module", 0, true, ``), pool("module-replaced", 0, true, ``),
			pool("module-managed", 0, false, custom), pool("module-native", 0, false, custom), pool("module-sibling", 0, false, custom),
			pool("twin-a", 0, true, `"template":"twin"`), pool("twin-b", 0, true, `"template":"twin"`),
			pool("numbered", 0, true, `"template":"d"`), pool("on-default", 0, true, `"template":"d","templateVersion":"$Default"`),
			pool("owed", 0, true, `"template":"l"`), pool("on-latest", 0, true, `"template":"l","templateVersion":"$Latest"`),
			pool("resumed", 0, true, `"templateVersion":"$Latest"`), pool("cut-short", 0, true, `"templateVersion":"$Latest"`),
			pool("overtaken", 0, true, `"templateVersion":"$Latest"`), pool("ended", 1, true, ``),
			pool("forestalled", 0, true, `"templateVersion":"$Latest"`),
			pool("abandoned-managed", 0, false, custom), pool("abandoned-own", 0, true, ``),
			pool("abandoned-native", 0, false, custom+`,"failUpdates":1000`), pool("prepared", 0, true, ``), pool("reverted", 0, true, ``),

			pool("back-image", 0, false, newest), pool("never-image", 0, false, newest+`,"rollback":"never"`),
			pool("back-parked", 1, false, newest), pool("back-minor", 0, false, ``), pool("own-minor", 0, false, `"rollback":"own"`),
		},
	}, {
		Name: "west", Cloud: "eks", Timings: timings, Faults: faults,
		Pools: []sandboxtest.Pool{pool("late", 0, false, `"rollback":"late"`)},
	}}})
	box.Setenv()
	together(t, spec.EKS{Region: "us-east-1", Cluster: "east"}, map[string]func(driver){
		"targets":                           testTargets,
		"rollback targets":                  testRollbackTargets,
		"an older image":                    testAnOlderImageIsADowngrade,
		"a module's group":                  testModulesGroup,
		"a module's other groups":           testModulesOtherGroups,
		"two groups on one default":         testTwinGroups,
		"a follower of $Default":            testFollowerOfDefault,
		"a copy that is owed":               testOwedCopy,
		"an earlier release's version":      testEarlierReleasesVersion,
		"an earlier release's, withdrawn":   testEarlierReleasesVersionWithdrawn,
		"abandoned rolls":                   testAbandonedVersions,
		"a version that the owner prepared": testPreparedVersion,
		"a version that was never used":     testUnusedVersion,
		"an owner's version in mid-roll":    testOwnersVersion,
		"an owner's version at our number":  testOwnersVersionAtOurNumber,
		"a terminated instance":             testTerminatedInstance,
		"back to an older image":            testBackToAnImage,
		"back from a parked pool":           testBackFromAParkedPool,
		"back to the previous minor":        testBackAMinor,
		"back to a minor that it has run":   testBackToItsOwnMinor,
	})
	together(t, spec.EKS{Region: "us-east-2", Cluster: "west"}, map[string]func(driver){"back too late": testBackTooLate})
}

func al2023(variant, minor, day string) string {
	return "amazon-eks-node-al2023-x86_64-" + variant + "-" + minor + "-v" + day
}

func testTargets(d driver) {
	const (
		august, november = "20260827", "20261104"
		patch            = spec.VersionLatestPatch
		windows          = "Windows_Server-2022-English-Core-EKS_Optimized-1.36-2026.11.04"
	)
	rocket := d.imageName(d.resolve("rocket", toControlPlane))
	// Its launch template names an image of Amazon's, so EKS calls it custom.
	d.rollEmpty("on-amazon", d.resolve("on-amazon", spec.Target{Image: al2023("standard", "1.35", august)}), false)
	for _, c := range []struct {
		group, version, image string
		strategy              spec.Strategy
		// want is a part of the image's name and the release version, or of a refusal.
		want, refusal string
	}{
		{"windows", "1.36", "", spec.Reimage, windows + " 1.36-2026.11.04", ""},
		{"windows", "", rocket, spec.Reimage, "", "takes only Amazon's WINDOWS_CORE_2022_x86_64 images"},
		{"own-windows", "1.36", "", spec.Reimage, "", "deregistered or made private"},
		{"nvidia", "1.36", "", spec.Reimage, al2023("nvidia", "1.36", november) + " 1.36.3-" + november, ""},
		{"nvidia", "", al2023("nvidia", "1.36", august), spec.Reimage, " 1.36.2-" + august, ""},
		{"own", "", al2023("standard", "1.33", august), spec.Reimage, al2023("standard", "1.33", august) + " ", ""},

		{"withdrawn", "", "latest", spec.Reimage, " 1.36.3-" + november, ""},
		{"withdrawn", "", "latest", spec.Replace, " 1.36.3-" + november, ""},
		{"own-withdrawn", "1.36", "latest", spec.Reimage, al2023("neuron", "1.36", november), ""},
		{"own-withdrawn", "", al2023("neuron", "1.36", august), spec.Reimage, al2023("neuron", "1.36", august), ""},

		{"own", "", rocket, spec.Reimage, "", "is Bottlerocket, and group own is set up for Amazon Linux 2023"},
		{"own-al2", "", al2023("standard", "1.36", november), spec.Reimage, "", "point the group at a launch template version"},
		{"on-amazon", "", rocket, spec.Replace, "", "create a node group from a launch template"},
		{"own-custom", "", windows, spec.Reimage, "", "is Windows, and group own-custom is set up for Linux"},
		{"own", "", al2023("nvidia", "1.36", november), spec.Reimage, al2023("nvidia", "1.36", november), ""},
		{"own-custom", "", rocket, spec.Reimage, rocket, ""},
		{"al2", "1.36", "", spec.Replace, "", "to go on to Amazon Linux 2023, create a node group with another amiType"},
		{"own-al2", "1.36", "", spec.Reimage, "", "to go on to Amazon Linux 2023, point the group"},

		{"current", patch, "", spec.Reimage, " 1.36.3-" + november, ""},
		{"newest", patch, "", spec.Reimage, " 1.36.3-" + november, ""},
		{"behind", patch, "", spec.Native, " 1.35.3-" + november, ""},
		{"behind", patch, "", spec.Reimage, "", "use strategy native"},
		{"windows", patch, "", spec.Reimage, " 1.35-2026.11.04", ""},
		{"withdrawn", patch, "", spec.Replace, " 1.36.3-" + november, ""},
		{"own", patch, "", spec.Reimage, al2023("standard", "1.35", november), ""},
		{"on-amazon", patch, "", spec.Reimage, al2023("standard", "1.35", november), ""},
		{"own", patch, al2023("standard", "1.36", november), spec.Reimage, "", "not 1.35"},
		{"own-newest", patch, al2023("standard", "1.36", august), spec.Reimage, al2023("standard", "1.36", november), ""},
		{"custom", patch, "", spec.Reimage, "", "its latest patch and its successor are unknown"},
		{"custom", patch, "golden-1.35.3", spec.Reimage, "golden-1.35.3 ", ""},

		{"newest", "", al2023("standard", "1.36", august), spec.Reimage, "", "back from 1.36.3-" + november},
		{"newest", "", al2023("standard", "1.36", august), spec.Native, "", "back from 1.36.3-" + november},
		{"newest", "1.35", "", spec.Native, "", "back from 1.36.3-" + november},
		{"newest", "1.35", "", spec.Replace, "", "back from 1.36.3-" + november},
	} {
		release, err := answer(d, func() (spec.Release, error) {
			return d.p.Resolve(d.Context(), c.group, spec.Target{Version: c.version, Image: c.image}, c.strategy)
		})
		if !refusedWith(err, c.refusal) {
			d.Errorf("%+v: got %+v, %v", c, release, err)
		} else if err == nil {
			if got := d.imageName(release) + " " + release.Pin; !strings.Contains(got, c.want) {
				d.Errorf("%+v: got %s", c, got)
			}
		}
	}
}

func testAnOlderImageIsADowngrade(d driver) {
	for day, want := range map[string]bool{"20260827": true, "20261104": false} {
		release := d.resolve("own-newest", spec.Target{Image: al2023("standard", "1.36", day)})
		findings := must(d, func() ([]runs.Finding, error) {
			return d.p.Review(d.Context(), "own-newest", release, spec.DefaultSettings())
		})
		if got := slices.ContainsFunc(findings, func(f runs.Finding) bool { return f.Code == spec.CodeDowngrade }); got != want {
			d.Errorf("the image of %s is a downgrade: %v, want %v; findings: %v", day, got, want, findings)
		}
	}
}

// refusedWith reports whether err is a refusal with these words, or is nil if there are none.
func refusedWith(err error, words string) bool {
	if words == "" {
		return err == nil
	}
	return providers.KindOf(err) == providers.Refused && strings.Contains(err.Error(), words)
}

func (d driver) imageName(release spec.Release) string {
	d.Helper()
	return must(d, func() (image, error) { return d.p.imageByID(d.Context(), release.Image) }).name
}

// EC2 goes on listing an instance that Auto Scaling has forgotten.
func testTerminatedInstance(d driver) {
	const name = "ended"
	id := d.group(name).Machines[0].ID
	d.do(d.fence(name, nodepool.Fenced, false))
	d.do(func() (providers.Operation, error) { return d.p.Remove(d.Context(), name, []string{id}) })
	d.eventually("the machine's end", func() bool { return len(d.group(name).Machines) == 0 })
	listed := must(d, func() (*ec2.DescribeInstancesOutput, error) {
		out, err := d.p.ec2.DescribeInstances(d.Context(), &ec2.DescribeInstancesInput{InstanceIds: []string{id}})
		return out, classify(err, "read the instance")
	})
	if state := listed.Reservations[0].Instances[0].State.Name; state != ec2types.InstanceStateNameTerminated {
		d.Errorf("EC2 lists it as %s", state)
	}
	d.do(d.delete(name))
}
