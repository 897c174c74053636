package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/poolroll/poolroll/internal/rules/rehearsal"
)

// Size counts the Nodes and pods by asking for one of each, so it is quick however many there are.
func (a API) Size(ctx context.Context) (rehearsal.Size, error) {
	one := metav1.ListOptions{Limit: 1}
	nodes, nodesErr := a.client.CoreV1().Nodes().List(ctx, one)
	pods, podsErr := a.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, one)
	if err := errors.Join(nodesErr, podsErr); err != nil {
		return rehearsal.Size{}, err
	}
	rest := func(list metav1.ListMeta) int { return int(*cmp.Or(list.RemainingItemCount, new(int64))) }
	return rehearsal.Size{Nodes: len(nodes.Items) + rest(nodes.ListMeta), Pods: len(pods.Items) + rest(pods.ListMeta)}, nil
}

// More reads what a copy needs beyond a plan. It can do without all but the Jobs, as a roll's own role does.
func (a API) More(ctx context.Context) (rehearsal.More, error) {
	var more rehearsal.More
	errs := []error{each(ctx, a.client.BatchV1().Jobs(metav1.NamespaceAll).List, func(job *batchv1.Job) { more.Jobs = append(more.Jobs, job) })}
	optional := func(resource string, err error) {
		if apierrors.IsForbidden(err) {
			more.Unread = append(more.Unread, resource)
		} else {
			errs = append(errs, err)
		}
	}
	optional("namespaces", each(ctx, a.client.CoreV1().Namespaces().List, func(namespace *corev1.Namespace) {
		more.Namespaces = append(more.Namespaces, namespace)
	}))
	optional("priorityclasses", each(ctx, a.client.SchedulingV1().PriorityClasses().List, func(class *schedulingv1.PriorityClass) {
		more.Classes = append(more.Classes, class)
	}))
	admission := a.client.AdmissionregistrationV1()
	optional("validatingwebhookconfigurations", each(ctx, admission.ValidatingWebhookConfigurations().List, func(config *admissionv1.ValidatingWebhookConfiguration) {
		if slices.ContainsFunc(config.Webhooks, func(webhook admissionv1.ValidatingWebhook) bool { return seesPods(webhook.Rules) }) {
			more.Webhooks = append(more.Webhooks, config.Name)
		}
	}))
	optional("mutatingwebhookconfigurations", each(ctx, admission.MutatingWebhookConfigurations().List, func(config *admissionv1.MutatingWebhookConfiguration) {
		if slices.ContainsFunc(config.Webhooks, func(webhook admissionv1.MutatingWebhook) bool { return seesPods(webhook.Rules) }) {
			more.Webhooks = append(more.Webhooks, config.Name)
		}
	}))
	if err := errors.Join(errs...); err != nil {
		return more, fmt.Errorf("list what a copy needs: %w", err)
	}
	return more, nil
}

func seesPods(rules []admissionv1.RuleWithOperations) bool {
	return slices.ContainsFunc(rules, func(rule admissionv1.RuleWithOperations) bool {
		return slices.ContainsFunc(rule.Resources, func(resource string) bool {
			kind, _, _ := strings.Cut(resource, "/")
			return kind == "pods" || kind == "*"
		})
	})
}
