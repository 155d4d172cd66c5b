package defaults

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
)

func defaultAutoscaler(part any) {
	switch p := part.(type) {
	case *autoscalingv1.HorizontalPodAutoscalerSpec:
		ifNil(&p.MinReplicas, 1)
	case *autoscalingv2.HorizontalPodAutoscalerSpec:
		ifNil(&p.MinReplicas, 1)
		if len(p.Metrics) == 0 {
			p.Metrics = []autoscalingv2.MetricSpec{{
				Type: autoscalingv2.ResourceMetricSourceType,
				Resource: &autoscalingv2.ResourceMetricSource{
					Name:   corev1.ResourceCPU,
					Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(int32(80))},
				},
			}}
		}
	case *autoscalingv2.HorizontalPodAutoscalerBehavior:
		fourPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}
		allPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
		defaultScalingRules(&p.ScaleUp, fourPods, allPods)
		defaultScalingRules(&p.ScaleDown, allPods)
		ifNil(&p.ScaleUp.StabilizationWindowSeconds, 0)
	}
}

func defaultScalingRules(field **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
	ifNil(field, autoscalingv2.HPAScalingRules{})
	rules := *field
	ifNil(&rules.SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if rules.Policies == nil {
		rules.Policies = policies
	}
}
