package eks

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/internal/poolkind"
	"github.com/poolroll/poolroll/internal/rules/journey"
	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/text"
	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/cloudtext"
)

const (
	// insightsName is the source's name in a waiver.
	insightsName = "insights"
	// refreshLimit is how long the add-ons of a hop wait for its insights.
	refreshLimit = 10 * time.Minute
)

// judgedAfresh are insights on what poolroll checks for itself, and puts right on the way. EKS's view may be a day old.
var judgedAfresh = []string{"Kubelet version skew", "EKS add-on version compatibility"}

func (p *provider) listInsights(ctx context.Context) ([]ekstypes.InsightSummary, error) {
	var insights []ekstypes.InsightSummary
	query := &awseks.ListInsightsInput{
		ClusterName: &p.cluster, Filter: &ekstypes.InsightsFilter{Categories: []ekstypes.Category{ekstypes.CategoryUpgradeReadiness}},
	}
	for pages := awseks.NewListInsightsPaginator(p.eks, query); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, classify(err, "list the insights of EKS cluster %s", p.cluster)
		}
		insights = append(insights, page.Insights...)
	}
	return insights, nil
}

func speakOf(insights []ekstypes.InsightSummary, minor string) bool {
	return slices.ContainsFunc(insights, func(i ekstypes.InsightSummary) bool { return aws.ToString(i.KubernetesVersion) == minor })
}

// reviewInsights returns what it has found so far with an error too.
func (p *provider) reviewInsights(ctx context.Context, version string, via []string) (review poolkind.RouteReview, err error) {
	insights, err := p.listInsights(ctx)
	if err != nil {
		return review, err
	}
	review.Findings = p.unexamined(insights, version, via)
	for _, summary := range insights {
		minor := aws.ToString(summary.KubernetesVersion)
		if statusOf(summary.InsightStatus) == ekstypes.InsightStatusValuePassing || minor != "" && !slices.Contains(via, minor) {
			continue
		}
		out, err := p.eks.DescribeInsight(ctx, &awseks.DescribeInsightInput{ClusterName: &p.cluster, Id: summary.Id})
		if err != nil {
			return review, classify(err, "read insight %q", aws.ToString(summary.Name))
		}
		uses := usesIn(out.Insight)
		review.Uses = append(review.Uses, uses...)
		// A use on the route becomes a blocker of its own, which one waiver should lift.
		explained := slices.ContainsFunc(uses, func(use journey.APIUse) bool { return slices.Contains(via, use.RemovedIn) })
		if status := statusOf(out.Insight.InsightStatus); status == ekstypes.InsightStatusValueUnknown || !explained && status != ekstypes.InsightStatusValuePassing {
			review.Findings = append(review.Findings, p.insightFinding(out.Insight))
		}
	}
	return review, nil
}

// unexamined reports the hops of which EKS has said nothing. It examines a cluster only for its next minor.
func (p *provider) unexamined(insights []ekstypes.InsightSummary, version string, via []string) (findings []runs.Finding) {
	next := shiftMinor(version, 1)
	if slices.Contains(via, next) && !speakOf(insights, next) {
		finding := journey.SourceUnread(insightsName, fmt.Errorf("EKS has no insights for %s yet", next))
		finding.Fix = p.refreshAdvice() + "; or check by other means and waive this finding"
		findings = append(findings, finding)
	}
	later := slices.DeleteFunc(slices.Clone(via), func(minor string) bool { return spec.MinorOf(minor) <= spec.MinorOf(next) })
	if len(later) > 0 {
		findings = append(findings, runs.Finding{
			Code: spec.CodeUpgradeInsight, Severity: runs.Warning, Object: spec.ClusterObject(p.cluster),
			Message: fmt.Sprintf("EKS examines a cluster only for its next minor, so it may yet find something against %s", text.JoinNames(later)),
			Fix:     "none needed: the insights are read again before each hop, and can stop the upgrade there",
		})
	}
	return findings
}

func (p *provider) refreshAdvice() string {
	return fmt.Sprintf("run `aws eks start-insights-refresh --region %s --cluster-name %s`, and try again in a few minutes", p.region, p.cluster)
}

func statusOf(status *ekstypes.InsightStatus) ekstypes.InsightStatusValue {
	if status == nil || status.Status == "" {
		return ekstypes.InsightStatusValueUnknown
	}
	return status.Status
}

var apiPath = regexp.MustCompile(`^/(?:api|apis/([^/]+))/([^/]+)/([^/]+)`)

// usesIn leaves out the APIs that an insight lists though nothing calls them or was written by them.
func usesIn(insight *ekstypes.Insight) (uses []journey.APIUse) {
	if insight.CategorySpecificSummary == nil {
		return nil
	}
	for _, detail := range insight.CategorySpecificSummary.DeprecationDetails {
		usage := aws.ToString(detail.Usage)
		hasObjects := slices.ContainsFunc(insight.Resources, func(r ekstypes.InsightResourceDetail) bool {
			return statusOf(r.InsightStatus) != ekstypes.InsightStatusValuePassing && strings.HasPrefix(aws.ToString(r.KubernetesResourceUri)+"/", usage+"/")
		})
		if len(detail.ClientStats) == 0 && !hasObjects {
			continue
		}
		use := journey.APIUse{RemovedIn: cmp.Or(aws.ToString(detail.StopServingVersion), aws.ToString(insight.KubernetesVersion)), Source: "EKS's insights"}
		if parts := apiPath.FindStringSubmatch(usage); parts != nil {
			use.Group, use.Version, use.Resource = parts[1], parts[2], parts[3]
		}
		for _, client := range detail.ClientStats {
			if agent := cloudtext.OneLine(aws.ToString(client.UserAgent)); agent != "" {
				use.Callers = append(use.Callers, agent)
			}
		}
		uses = append(uses, use)
	}
	return uses
}

var notInObjectName = regexp.MustCompile(`[^a-z0-9.]+`)

func (p *provider) insightFinding(insight *ekstypes.Insight) runs.Finding {
	name, status := cloudtext.OneLine(aws.ToString(insight.Name)), statusOf(insight.InsightStatus)
	finding := runs.Finding{
		Code: spec.CodeUpgradeInsight, Severity: runs.Blocker,
		Object:  spec.Object{Kind: "Insight", Name: strings.Trim(notInObjectName.ReplaceAllString(strings.ToLower(name), "-"), "-.")},
		Message: fmt.Sprintf("EKS's insight %q is %s", name, status),
		Fix: fmt.Sprintf("put right what `aws eks describe-insight --region %s --cluster-name %s --id %s` shows; then %s",
			p.region, p.cluster, aws.ToString(insight.Id), p.refreshAdvice()),
	}
	if insight.InsightStatus != nil && aws.ToString(insight.InsightStatus.Reason) != "" {
		finding.Message += ": " + strings.TrimSuffix(cloudtext.OneLine(*insight.InsightStatus.Reason), ".")
	}
	switch {
	case slices.Contains(judgedAfresh, name):
		finding.Severity = runs.Warning
		finding.Fix = "none needed: poolroll checks this itself, and has a blocker for what the upgrade does not put right"
	case status == ekstypes.InsightStatusValueWarning:
		finding.Severity = runs.Warning
	case status == ekstypes.InsightStatusValueUnknown:
		finding.Fix = "EKS could not make this check, so " + p.refreshAdvice() + "; or check by other means and waive this finding"
	}
	return finding
}

// refreshInsights has EKS examine an upgraded cluster for the minor after, which may otherwise take it a day.
// The hop has succeeded whatever becomes of this, and the review of the next one names insights that are missing.
func (p *provider) refreshInsights(ctx context.Context, plane planeState) providers.Operation {
	next := shiftMinor(plane.version, 1)
	if offered, err := p.offeredMinors(ctx); err != nil || !slices.Contains(offered, next) {
		return providers.NoOperation
	}
	if insights, err := p.listInsights(ctx); err != nil || speakOf(insights, next) {
		return providers.NoOperation
	}
	refresh := newOperation(refreshingInsights, "", "")
	switch began, running, err := p.lastRefresh(ctx); {
	case running:
		return refresh
	case err != nil && providers.KindOf(err) != providers.Gone, began.After(plane.updates.lastUpgrade()):
		return providers.NoOperation
	}
	// After a lost reply the call fails, and the refresh runs all the same.
	_, _ = p.eks.StartInsightsRefresh(ctx, &awseks.StartInsightsRefreshInput{ClusterName: &p.cluster})
	if _, running, _ := p.lastRefresh(ctx); running {
		return refresh
	}
	return providers.NoOperation
}

func (p *provider) lastRefresh(ctx context.Context) (began time.Time, running bool, err error) {
	out, err := p.eks.DescribeInsightsRefresh(ctx, &awseks.DescribeInsightsRefreshInput{ClusterName: &p.cluster})
	if err != nil {
		return began, false, classify(err, "read the refresh of the insights of EKS cluster %s", p.cluster)
	}
	began = aws.ToTime(out.StartedAt)
	return began, out.Status == ekstypes.InsightsRefreshStatusInProgress && time.Since(began) < refreshLimit, nil
}

func (p *provider) pollRefresh(ctx context.Context) (bool, error) {
	_, running, err := p.lastRefresh(ctx)
	if err != nil && !unreadable(err) {
		return false, err
	}
	return !running, nil
}
