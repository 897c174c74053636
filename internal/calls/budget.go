// Package calls keeps poolroll's calls to a cloud few, and within an account's rate.
package calls

import (
	"context"
	"math"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/poolroll/poolroll/providers"
)

// Limit is a rate of calls, after a burst. Its zero value is no limit.
type Limit struct {
	PerSecond float64
	Burst     int
}

// WithRateFrom returns the limit with the rate that an environment variable gives, if it is set.
// A share of the rate gets that share of the burst.
func (l Limit) WithRateFrom(variable string) (Limit, error) {
	written := os.Getenv(variable)
	if written == "" {
		return l, nil
	}
	perSecond, err := strconv.ParseFloat(written, 64)
	if err != nil || !(perSecond >= leastRate) || math.IsInf(perSecond, 0) {
		return l, providers.Errorf(providers.Refused,
			"%s is %q: set it to a number of calls a second that is at least %g, such as %g", variable, written, leastRate, l.PerSecond)
	}
	l.Burst = min(l.Burst, max(2, int(float64(l.Burst)*min(1, perSecond/l.PerSecond))))
	l.PerSecond = perSecond
	return l, nil
}

// leastRate still lets a lone pool make its calls before an activity times out.
const leastRate = 0.2

// Budget is what this process may still ask of one account. Looks leave half of its burst, so that a change,
// which begins with a look, need not wait between its checks and its call.
type Budget struct {
	tokens *rate.Limiter
	// firstLook is held by the look whose turn is next.
	firstLook chan struct{}
}

type budgetKey struct {
	account string
	limit   Limit
}

// budgets outlive providers, which are opened for each cluster and closed when idle.
var budgets sync.Map

// BudgetOf returns the one budget of an account, by any name that tells it from the others.
func BudgetOf(account string, limit Limit) *Budget {
	perSecond := rate.Limit(limit.PerSecond)
	if limit.PerSecond == 0 {
		perSecond = rate.Inf
	}
	budget, _ := budgets.LoadOrStore(budgetKey{account, limit}, &Budget{rate.NewLimiter(perSecond, limit.Burst), make(chan struct{}, 1)})
	return budget.(*Budget)
}

// Wait returns when one more call may be made.
func (b *Budget) Wait(ctx context.Context) error {
	if l := lookOf(ctx); l != nil && l.endsTurn() {
		if err := b.awaitSurplus(ctx); err != nil {
			return err
		}
	}
	return sleep(ctx, b.tokens.Reserve().Delay())
}

// awaitSurplus lets looks through in order, each when more than half the burst is left.
func (b *Budget) awaitSurplus(ctx context.Context) error {
	select {
	case b.firstLook <- struct{}{}:
		defer func() { <-b.firstLook }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for b.tokens.Limit() != rate.Inf {
		lack := float64(b.tokens.Burst()/2+1) - b.tokens.Tokens()
		if lack <= 0 {
			break
		}
		if err := sleep(ctx, time.Duration(math.Ceil(lack/float64(b.tokens.Limit())*float64(time.Second)))); err != nil {
			return err
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Send makes a request within the budget. A read waits for its turn, and a write is only counted.
func (b *Budget) Send(ctx context.Context, isRead bool, send func() (*http.Response, error)) (*http.Response, error) {
	if !isRead {
		b.Spend()
	} else if err := b.Wait(ctx); err != nil {
		return nil, err
	}
	response, err := send()
	if err == nil && response.StatusCode == http.StatusTooManyRequests {
		b.Exhaust()
	}
	return response, err
}

// Spend counts a call that must not wait, because what was read for it would grow old.
func (b *Budget) Spend() { b.tokens.Reserve() }

// Exhaust gives up the burst. It is for a cloud that has throttled a call, since others use the account too.
func (b *Budget) Exhaust() { b.tokens.ReserveN(time.Now(), max(0, int(b.tokens.Tokens()))) }
