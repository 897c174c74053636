package eks

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/poolroll/poolroll/providers"
	"github.com/poolroll/poolroll/providers/internal/cloudtext"
)

// updateHistory has the updates of a cluster or of an add-on, in no order.
type updateHistory []*ekstypes.Update

func inProgress(update *ekstypes.Update) bool {
	return update.Status == ekstypes.UpdateStatusInProgress
}

// running returns nil if no update of that type is in progress.
func (h updateHistory) running(kind ekstypes.UpdateType) *ekstypes.Update {
	for _, update := range h {
		if update.Type == kind && inProgress(update) {
			return update
		}
	}
	return nil
}

// lastUpgrade returns when the latest successful upgrade began.
func (h updateHistory) lastUpgrade() (began time.Time) {
	for _, update := range h {
		at := aws.ToTime(update.CreatedAt)
		if update.Type == ekstypes.UpdateTypeVersionUpdate && update.Status == ekstypes.UpdateStatusSuccessful && at.After(began) {
			began = at
		}
	}
	return began
}

func paramOf(update *ekstypes.Update, kind ekstypes.UpdateParamType) string {
	if update == nil {
		return ""
	}
	for _, param := range update.Params {
		if param.Type == kind {
			return aws.ToString(param.Value)
		}
	}
	return ""
}

// updateSubject names an add-on, or the cluster if addOn is empty, for a message and for a request.
func (p *provider) updateSubject(addOn string) (title string, name *string) {
	if addOn == "" {
		return "EKS cluster " + p.cluster, nil
	}
	return "add-on " + addOn, &addOn
}

func (p *provider) updatesOf(ctx context.Context, addOn string) (updateHistory, error) {
	title, name := p.updateSubject(addOn)
	var updates updateHistory
	for pages := awseks.NewListUpdatesPaginator(p.eks, &awseks.ListUpdatesInput{Name: &p.cluster, AddonName: name}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, classify(err, "list the updates of %s", title)
		}
		for _, id := range page.UpdateIds {
			update, err := p.updateOf(ctx, addOn, id)
			if err != nil {
				return nil, err
			}
			updates = append(updates, update)
		}
	}
	return updates, nil
}

func (p *provider) updateOf(ctx context.Context, addOn, id string) (*ekstypes.Update, error) {
	kept, _ := p.endedUpdates.Load(id)
	if update, ended := kept.(*ekstypes.Update); ended {
		return update, nil
	}
	title, name := p.updateSubject(addOn)
	out, err := p.eks.DescribeUpdate(ctx, &awseks.DescribeUpdateInput{Name: &p.cluster, AddonName: name, UpdateId: &id})
	if err != nil {
		return nil, classify(err, "read update %s of %s", id, title)
	}
	if hasEnded(out.Update) {
		p.endedUpdates.Store(id, out.Update)
	}
	return out.Update, nil
}

func hasEnded(update *ekstypes.Update) bool {
	return update.Status == ekstypes.UpdateStatusSuccessful || update.Status == ekstypes.UpdateStatusFailed || update.Status == ekstypes.UpdateStatusCancelled
}

func (p *provider) pollPlaneUpdate(ctx context.Context, addOn, id string) (bool, error) {
	update, err := p.updateOf(ctx, addOn, id)
	switch {
	case err != nil:
		return providers.KindOf(err) == providers.Gone, err
	case !hasEnded(update):
		return false, nil
	case update.Status == ekstypes.UpdateStatusSuccessful:
		return true, nil
	}
	title, _ := p.updateSubject(addOn)
	// The remedies of operationFailure are for node groups, and no failure here passes by itself.
	return true, refuse("update %s of %s ended as %s%s", id, title, update.Status, describeCauses(causesOf(update)))
}

func describeCauses(causes []cause) string {
	var words strings.Builder
	for _, c := range causes {
		words.WriteString("; " + c.code + ": " + cloudtext.OneLine(c.message))
	}
	return words.String()
}

// requestToken is the same for every try at one change, so that EKS answers a repeated call with its first update, even a failed one.
func requestToken(parts ...string) *string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return new(fmt.Sprintf("poolroll-%x", digest[:16]))
}
