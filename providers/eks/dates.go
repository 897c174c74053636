package eks

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"

	"github.com/poolroll/poolroll/internal/rules/inventory"
)

// SupportDates lists every version, since a filter that names one which EKS never had may be refused whole.
func (p *provider) SupportDates(ctx context.Context, _ []string) (map[string]inventory.Support, error) {
	dates := map[string]inventory.Support{}
	pages := awseks.NewDescribeClusterVersionsPaginator(p.eks, &awseks.DescribeClusterVersionsInput{IncludeAll: new(true)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return dates, classify(err, "read EKS's versions")
		}
		for _, version := range page.ClusterVersions {
			dates[aws.ToString(version.ClusterVersion)] = inventory.Support{
				Standard: inventory.DayOf(aws.ToTime(version.EndOfStandardSupportDate)),
				Extended: inventory.DayOf(aws.ToTime(version.EndOfExtendedSupportDate)),
			}
		}
	}
	return dates, nil
}

// ImageDate prefers the date in the name, since a copy of an image is created anew and is no fresher for it.
func (p *provider) ImageDate(ctx context.Context, id string) (time.Time, error) {
	if !strings.HasPrefix(id, "ami-") {
		return time.Time{}, nil
	}
	found, err := p.imageByID(ctx, id)
	if err != nil {
		return time.Time{}, err
	}
	return found.date(), nil
}

func (i image) date() time.Time {
	for _, layout := range []string{"20060102", "2006.01.02"} {
		if day, err := time.Parse(layout, i.build); err == nil {
			return day
		}
	}
	created, _ := time.Parse(time.RFC3339, i.created) // An image that is gone has none.
	return created
}
