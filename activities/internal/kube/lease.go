package kube

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	poolAnnotation   = "poolroll.io/pool"
	holderAnnotation = "poolroll.io/holder"
	folderAnnotation = "poolroll.io/folder"
)

// Holder is who has a pool's Lease.
type Holder struct {
	// Installation is empty if nobody has.
	Installation string
	// Folder tells copies of a state folder apart. It is empty with external servers, and in the first release's Leases.
	Folder string
	// Description is for a person.
	Description string
	Renewed     time.Time
	Duration    time.Duration
}

func leaseName(poolID string) string {
	digest := sha256.Sum256([]byte(poolID))
	return fmt.Sprintf("poolroll-%x", digest[:8])
}

// Lease is a pool's Lease as it was read. Writing it fails if it has changed since.
type Lease struct {
	Holder
	cluster *Cluster
	object  *coordinationv1.Lease
}

// Lease reads a pool's Lease.
func (c *Cluster) Lease(ctx context.Context, poolID string) (Lease, error) {
	object, err := c.client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, leaseName(poolID), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		meta := metav1.ObjectMeta{Name: leaseName(poolID), Annotations: map[string]string{poolAnnotation: poolID}}
		return Lease{cluster: c, object: &coordinationv1.Lease{ObjectMeta: meta}}, nil
	}
	if err != nil {
		return Lease{}, fmt.Errorf("read the pool's Lease: %w", err)
	}
	return Lease{Holder: holderOf(object), cluster: c, object: object}, nil
}

func holderOf(lease *coordinationv1.Lease) Holder {
	spec := lease.Spec
	if spec.HolderIdentity == nil || spec.RenewTime == nil || spec.LeaseDurationSeconds == nil {
		return Holder{}
	}
	return Holder{
		Installation: *spec.HolderIdentity,
		Folder:       lease.Annotations[folderAnnotation],
		Description:  lease.Annotations[holderAnnotation],
		Renewed:      spec.RenewTime.Time,
		Duration:     time.Duration(*spec.LeaseDurationSeconds) * time.Second,
	}
}

// Take makes the Lease a holder's.
func (l Lease) Take(ctx context.Context, holder Holder) (err error) {
	metav1.SetMetaDataAnnotation(&l.object.ObjectMeta, holderAnnotation, holder.Description)
	metav1.SetMetaDataAnnotation(&l.object.ObjectMeta, folderAnnotation, holder.Folder)
	l.object.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &holder.Installation,
		RenewTime:            new(metav1.NewMicroTime(holder.Renewed)),
		LeaseDurationSeconds: new(int32(holder.Duration / time.Second)),
	}
	leases := l.cluster.client.CoordinationV1().Leases(metav1.NamespaceSystem)
	if l.object.ResourceVersion == "" {
		_, err = leases.Create(ctx, l.object, metav1.CreateOptions{})
	} else {
		_, err = leases.Update(ctx, l.object, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("take the pool's Lease: %w", err)
	}
	return nil
}

// Delete deletes the Lease.
func (l Lease) Delete(ctx context.Context) error {
	unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &l.object.ResourceVersion}}
	err := l.cluster.client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(ctx, l.object.Name, unchanged)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the pool's Lease: %w", err)
	}
	return nil
}
