package workload

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/storage/names"
)

// madeUpSchedule is when a CronJob's Job is due. The Job's name has it in minutes, which are eight digits.
var madeUpSchedule = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

func scheduledJob(cronJob *unstructured.Unstructured) *unstructured.Unstructured {
	template, _, _ := unstructured.NestedMap(cronJob.Object, "spec", "jobTemplate")
	job := fromTemplate(template)
	job.SetName(fmt.Sprintf("%s-%d", cronJob.GetName(), madeUpSchedule.Unix()/60))
	annotate(job, batchv1.CronJobScheduledTimestampAnnotation, madeUpSchedule.Format(time.RFC3339))
	return job
}

// GenerateSelector gives a Job that has its name and UID the selector and template labels that the API server does.
func GenerateSelector(job *unstructured.Unstructured) {
	if isTrue(job.Object, "spec", "manualSelector") {
		return
	}
	setIfAbsent := func(value string, path ...string) {
		if text(job.Object, path...) == "" {
			set(job.Object, value, path...)
		}
	}
	for key, value := range jobLabels(job) {
		setIfAbsent(value, "spec", "template", "metadata", "labels", key)
	}
	setIfAbsent(string(job.GetUID()), "spec", "selector", "matchLabels", batchv1.ControllerUidLabel)
}

func jobLabels(job *unstructured.Unstructured) labels.Set {
	name, uid := job.GetName(), string(job.GetUID())
	return labels.Set{batchv1.JobNameLabel: name, "job-name": name, batchv1.ControllerUidLabel: uid, "controller-uid": uid}
}

// trackForJob adds what lets a Job's controller count the pod, and tells an Indexed Job's pod its index.
func trackForJob(pod *unstructured.Unstructured, spec fields, job *unstructured.Unstructured, index int64) {
	if !isTrue(job.Object, "spec", "manualSelector") {
		pod.SetLabels(labels.Merge(jobLabels(job), pod.GetLabels()))
	}
	if finalizers := pod.GetFinalizers(); !slices.Contains(finalizers, batchv1.JobTrackingFinalizer) {
		pod.SetFinalizers(append(finalizers, batchv1.JobTrackingFinalizer))
	}
	if text(job.Object, "spec", "completionMode") != string(batchv1.IndexedCompletion) {
		return
	}
	const key, variable = batchv1.JobCompletionIndexAnnotation, "JOB_COMPLETION_INDEX"
	digits := strconv.FormatInt(index, 10)
	annotate(pod, key, digits)
	addLabels(pod, labels.Set{key: digits})
	if _, perIndex := number(job.Object, "spec", "backoffLimitPerIndex"); perIndex {
		annotate(pod, batchv1.JobIndexFailureCountAnnotation, "0")
	}
	spec["hostname"] = job.GetName() + "-" + digits
	suffix := "-" + digits + "-"
	pod.SetGenerateName(truncate(job.GetName(), names.MaxGeneratedNameLength-len(suffix)) + suffix)
	for _, container := range containers(spec) {
		if !slices.ContainsFunc(items(container, "env"), with("name", variable)) {
			add(container, "env", fields{"name": variable, "valueFrom": fields{"fieldRef": fields{"fieldPath": "metadata.labels['" + key + "']"}}})
		}
	}
}
