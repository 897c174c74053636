package kube

import (
	"context"
	"encoding/json"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/ledger"
)

// A ledger is kept in a Lease that nobody holds, since every release's role may write those.
const (
	ledgerOfAnnotation = "poolroll.io/ledger-of"
	ledgerAnnotation   = "poolroll.io/ledger"
	emptyLedger        = "{}"
)

// Ledger is a pool's ledger as it was read. Saving it fails if it has changed since.
type Ledger struct {
	ledger.Ledger
	api    API
	object *coordinationv1.Lease
}

// Ledger reads a pool's ledger, which is empty if it has none.
func (a API) Ledger(ctx context.Context, poolID string) (*Ledger, error) {
	name := leaseName(poolID) + "-ledger"
	object, err := a.client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		meta := metav1.ObjectMeta{Name: name, Annotations: map[string]string{ledgerOfAnnotation: poolID, ledgerAnnotation: emptyLedger}}
		return &Ledger{api: a, object: &coordinationv1.Lease{ObjectMeta: meta}}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the pool's ledger: %w", err)
	}
	read := &Ledger{api: a, object: object}
	if json.Unmarshal([]byte(object.Annotations[ledgerAnnotation]), &read.Ledger) != nil {
		// It is the second copy, and the tags rebuild it.
		read.Ledger = ledger.Ledger{}
	}
	return read, nil
}

// Save writes the ledger if it has changed. One that is empty is deleted.
func (l *Ledger) Save(ctx context.Context) error {
	text, err := json.Marshal(l.Ledger)
	if err != nil || string(text) == l.object.Annotations[ledgerAnnotation] {
		return err
	}
	metav1.SetMetaDataAnnotation(&l.object.ObjectMeta, ledgerAnnotation, string(text))
	leases := l.api.client.CoordinationV1().Leases(metav1.NamespaceSystem)
	switch {
	case string(text) == emptyLedger:
		err = leases.Delete(ctx, l.object.Name, metav1.DeleteOptions{})
	case l.object.ResourceVersion == "":
		_, err = leases.Create(ctx, l.object, metav1.CreateOptions{})
	default:
		_, err = leases.Update(ctx, l.object, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write the pool's ledger: %w", err)
	}
	return nil
}

// Outraced reports whether a write failed because another came between it and its read.
func Outraced(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
