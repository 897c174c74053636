package copied

import (
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	appsdefaults "k8s.io/kubernetes/pkg/apis/apps/v1"
)

// revisionsOf returns a StatefulSet's history, under the names that its pods carry. A copied template has
// another hash than the real one, so the controller would otherwise replace every pod.
func revisionsOf(object unstructured.Unstructured) (revisions []unstructured.Unstructured, err error) {
	if object.GetKind() != "StatefulSet" {
		return nil, nil
	}
	set := &appsv1.StatefulSet{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, set); err != nil {
		return nil, err
	}
	appsdefaults.SetObjectDefaults_StatefulSet(set)
	for i, name := range slices.Compact([]string{set.Status.CurrentRevision, set.Status.UpdateRevision}) {
		if name == "" {
			continue
		}
		revision, err := newRevision(set, name, int64(i+1))
		if err != nil {
			return nil, err
		}
		revisions = append(revisions, revision)
	}
	return revisions, nil
}

func newRevision(set *appsv1.StatefulSet, name string, number int64) (revision unstructured.Unstructured, err error) {
	template := set.Spec.Template.DeepCopy()
	if name != set.Status.UpdateRevision {
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, "sandbox.poolroll.io/revision", name)
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(template)
	if err != nil {
		return revision, err
	}
	// The controller compares this byte for byte with a patch of its own.
	fields["$patch"] = "replace"
	patch, err := json.Marshal(map[string]map[string]map[string]any{"spec": {"template": fields}})
	if err != nil {
		return revision, err
	}
	revision.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&appsv1.ControllerRevision{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ControllerRevision"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: name, Labels: template.Labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, set.GroupVersionKind())},
		},
		Revision: number, Data: runtime.RawExtension{Raw: patch},
	})
	return revision, err
}
