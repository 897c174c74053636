package kube

import (
	"context"
	"fmt"
	"net/http"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// API is a connection to a cluster that watches nothing.
type API struct {
	client kubernetes.Interface
	// UID is that of the kube-system namespace, by which agents know the cluster.
	UID string
}

// Dial checks access to a cluster.
func Dial(ctx context.Context, config *rest.Config) (API, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "poolroll"
	config.ContentType = runtime.ContentTypeProtobuf
	config.WarningHandler = rest.NoWarnings{}
	// The default of five calls a second would pace a wide roll.
	config.QPS, config.Burst = 200, 400
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return guardedTransport{next} })
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return API{}, err
	}
	system, err := client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return API{}, fmt.Errorf("reach the API server at %s: %w", config.Host, err)
	}
	return API{client, string(system.UID)}, nil
}

// Ping fails unless the API server answers now.
func (a API) Ping(ctx context.Context) error {
	_, err := a.client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	return err
}

// MayDeletePods asks the API server whether it would let us, in every namespace.
func (a API) MayDeletePods(ctx context.Context) (bool, error) {
	return a.may(ctx, authorizationv1.ResourceAttributes{Verb: "delete", Resource: "pods"})
}

func (a API) may(ctx context.Context, action authorizationv1.ResourceAttributes) (bool, error) {
	review, err := a.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &action},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
