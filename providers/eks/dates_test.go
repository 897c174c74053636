package eks

import (
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/poolroll/poolroll/internal/testkit/recordings"
)

func TestAnImagesNameDatesItBeforeItsCreation(t *testing.T) {
	for name, want := range map[string]string{
		"amazon-eks-node-al2023-x86_64-standard-1.31-v20250103":          "2025-01-03",
		"Windows_Server-2022-English-Core-EKS_Optimized-1.31-2025.01.15": "2025-01-15",
		"bottlerocket-aws-k8s-1.31-x86_64-v1.30.0-abcdef12":              "2026-06-01",
		"golden": "2026-06-01",
	} {
		found := newImage(ec2types.Image{Name: &name, CreationDate: new("2026-06-01T21:30:00.000Z")})
		if got := found.date().Format(time.DateOnly); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	if gone := (image{id: "ami-1"}); !gone.date().IsZero() {
		t.Errorf("an image that is gone has the date %s", gone.date())
	}
}

func TestRecordedSupportDates(t *testing.T) {
	for _, file := range recordings.Files(t, "eks/upgrade_available.eks.DescribeClusterVersions_1.json") {
		_, body := recordings.AWSReply(t, file)
		// boto3 has turned the wire's seconds into text.
		body = regexp.MustCompile(`"\d{4}-\d\d-\d\dT[^"]+"`).ReplaceAllFunc(body, func(quoted []byte) []byte {
			var at time.Time
			if err := at.UnmarshalJSON(quoted); err != nil {
				t.Fatal(err)
			}
			return strconv.AppendInt(nil, at.Unix(), 10)
		})
		p := against(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })
		dates, err := p.SupportDates(t.Context(), nil)
		if got := dates["1.34"]; err != nil || got.Standard == nil || *got.Standard != "2026-12-02" || *got.Extended != "2027-12-02" {
			t.Errorf("got %+v, %v", dates, err)
		}
	}
}
