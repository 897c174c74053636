package eks

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// The values of a managed node group's amiType.
const (
	amiAL2          = "AL2_x86_64"
	amiAL2023       = "AL2023_x86_64_STANDARD"
	amiAL2023ARM    = "AL2023_ARM_64_STANDARD"
	amiNVIDIA       = "AL2023_x86_64_NVIDIA"
	amiNeuron       = "AL2023_x86_64_NEURON"
	amiBottlerocket = "BOTTLEROCKET_x86_64"
	amiWindows      = "WINDOWS_CORE_2022_x86_64"
	amiCustom       = "CUSTOM"
)

// currentTypes have images of every minor.
var currentTypes = []string{amiAL2023, amiAL2023ARM, amiNVIDIA, amiNeuron, amiBottlerocket, amiWindows, amiCustom}

// oldestMinor is the last that has Amazon Linux 2.
const oldestMinor = "1.32"

type image struct {
	ID              string `xml:"imageId"`
	Name            string `xml:"name"`
	Description     string `xml:"description,omitempty"`
	Architecture    string `xml:"architecture"`
	Platform        string `xml:"platform,omitempty"`
	RootDevice      string `xml:"rootDeviceName"`
	State           string `xml:"imageState"`
	Owner           string `xml:"imageOwnerId"`
	OwnerAlias      string `xml:"imageOwnerAlias,omitempty"`
	CreationDate    string `xml:"creationDate"`
	DeprecationTime string `xml:"deprecationTime,omitempty"`

	amiType, minor, kubelet, release, os string
	// latest is set on the newer of each minor's two builds.
	latest bool
	// recommended is set on the build that Parameter Store points to.
	recommended bool
	// private is set on one that groups still launch, and that can no longer be described.
	private bool
}

// catalog has the images of every region, oldest first, and parameters has Amazon's index of them.
var catalog, parameters = publish()

// build is one day's images of one minor.
type build struct {
	minor, version, day string
	latest              bool
}

type publisher struct {
	build
	images []*image
	index  map[string]string
}

// publish gives some families a quirk each, so that both readings of AWS are always there.
func publish() ([]*image, map[string]string) {
	p := publisher{index: map[string]string{}}
	for _, minor := range []string{oldestMinor, "1.33", "1.34", cloud.OldMinor, cloud.ControlPlaneMinor} {
		for at, day := range []string{"20260827", "20261104"} {
			p.build = build{minor, fmt.Sprintf("%s.%d", minor, at+2), day, at == 1}
			p.addAL2023(amiAL2023, "x86_64", "standard")
			p.addAL2023(amiAL2023ARM, "arm64", "standard")
			p.addAL2023(amiNVIDIA, "x86_64", "nvidia")
			p.addAL2023(amiNeuron, "x86_64", "neuron")
			if minor == oldestMinor {
				p.addAL2()
			}
			p.addBottlerocket(60 + at)
			p.addWindows()
			custom := p.add(image{Name: "golden-" + p.version, RootDevice: "/dev/sda1", Owner: account, amiType: amiCustom, os: "Golden Linux"})
			custom.release = custom.ID
		}
	}
	return p.images, p.index
}

func (p *publisher) add(i image) *image {
	i.ID, i.State = "ami-0"+hashHex([]byte(i.Name))[:16], "available"
	i.minor, i.kubelet, i.latest = p.minor, "v"+p.version+"-eks-"+hashHex([]byte(p.version))[:7], p.latest
	i.Architecture, i.RootDevice = cmp.Or(i.Architecture, "x86_64"), cmp.Or(i.RootDevice, "/dev/xvda")
	i.CreationDate = p.day[:4] + "-" + p.day[4:6] + "-" + p.day[6:] + "T21:30:00.000Z"
	i.recommended = p.latest
	if i.amiType == amiNeuron { // its newer build was withdrawn
		i.recommended = !p.latest
	}
	if i.Owner == "" {
		i.Owner, i.OwnerAlias = "602401143452", "amazon"
		if p.minor < "1.34" && !p.latest {
			i.DeprecationTime = "2026-09-01T00:00:00.000Z"
		}
	}
	p.images = append(p.images, &i)
	return &i
}

func (p *publisher) addAL2023(amiType, architecture, variant string) {
	p.addAmazonLinux("2023/"+architecture+"/"+variant, image{
		Name:        fmt.Sprintf("amazon-eks-node-al2023-%s-%s-%s-v%s", architecture, variant, p.minor, p.day),
		Description: "EKS node on Amazon Linux 2023, (k8s: " + p.version + ", containerd: 2.*)",
		amiType:     amiType, Architecture: architecture, os: "Amazon Linux 2023",
	})
}

func (p *publisher) addAL2() {
	p.addAmazonLinux("2", image{
		Name:        fmt.Sprintf("amazon-eks-node-%s-v%s", p.minor, p.day),
		Description: "EKS node on Amazon Linux 2, (k8s: " + p.version + ", containerd: 1.7.*)",
		amiType:     amiAL2, os: "Amazon Linux 2",
	})
}

func (p *publisher) addAmazonLinux(line string, i image) {
	i.release = p.version + "-" + p.day
	linux := p.add(i)
	folder := "/aws/service/eks/optimized-ami/" + p.minor + "/amazon-linux-" + line + "/"
	p.index[folder+linux.Name+"/image_id"] = linux.ID
	// No source shows that this one exists.
	if linux.amiType != amiNVIDIA {
		p.index[folder+linux.Name+"/release_version"] = linux.release
	}
	if linux.recommended {
		p.index[folder+"recommended"] = fmt.Sprintf(`{"schema_version":"2","image_id":%q,"image_name":%q,"release_version":%q}`,
			linux.ID, linux.Name, linux.release)
		p.index[folder+"recommended/image_id"], p.index[folder+"recommended/release_version"] = linux.ID, linux.release
	}
}

func (p *publisher) addBottlerocket(number int) {
	release := fmt.Sprintf("1.%d.0-%s", number, hashHex([]byte(p.day))[:8])
	rocket := p.add(image{
		Name: fmt.Sprintf("bottlerocket-aws-k8s-%s-x86_64-v%s", p.minor, release), amiType: amiBottlerocket, release: release, os: "Bottlerocket OS",
	})
	folder := "/aws/service/bottlerocket/aws-k8s-" + p.minor + "/x86_64/latest/"
	p.index[folder+"image_id"], p.index[folder+"image_version"] = rocket.ID, release
}

// addWindows hides the older build, as Amazon does after four months.
func (p *publisher) addWindows() {
	const line = "Windows_Server-2022-English-Core-EKS_Optimized-"
	release := p.minor + "-" + strings.Join([]string{p.day[:4], p.day[4:6], p.day[6:]}, ".")
	windows := p.add(image{
		Name: line + release, Platform: "windows", RootDevice: "/dev/sda1",
		amiType: amiWindows, release: release, os: "Windows Server 2022 Datacenter", private: !p.latest,
	})
	p.index["/aws/service/ami-windows-latest/"+line+p.minor+"/image_id"] = windows.ID
}
