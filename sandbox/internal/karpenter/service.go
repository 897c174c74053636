package karpenter

import (
	"errors"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// service is the calls that poolroll-karpenter makes, in the form that net/rpc wants.
type service struct{ cloud *Cloud }

func (s service) Seed(_ struct{}, seed *Seed) error {
	*seed = s.cloud.seed
	return nil
}

func (s service) Launch(order Order, launch *Launch) (err error) {
	launch.Machine, err = s.cloud.launch(order)
	if errors.Is(err, cloud.ErrQuota) || errors.Is(err, cloud.ErrStockout) {
		launch.Refusal = err.Error()
		return nil
	}
	return err
}

func (s service) List(_ struct{}, machines *[]Machine) error {
	for _, i := range s.cloud.remaining() {
		*machines = append(*machines, i.describe())
	}
	return nil
}

func (s service) Terminate(providerID string, remains *bool) error {
	s.cloud.pace.release(providerID)
	for _, i := range s.cloud.remaining() {
		if i.ProviderID == providerID {
			i.Terminate()
			*remains = true
		}
	}
	return nil
}
