package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/gavel-policy/gavel/clients/cli/internal/quotaview"
	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

func newQuotaCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "quota [NAME]",
		Short: "Show what each ClusterResourceQuota allows, uses and reserves",
		Long: `Show each quota's limits, and its usage in total and by namespace.

In a bar, # is used by stored objects, and + is reserved for writes that are not yet counted as used.
With -n, only the quotas that select that namespace are shown.`,
		Example: "  gavel quota\n  gavel quota team-a -o json\n  gavel quota -n shop",
		Args:    cobra.MaximumNArgs(1),
	}
	cluster, output := addKubeconfigFlags(command), addOutputFlag(command, "text", "json")
	command.RunE = func(command *cobra.Command, names []string) error {
		views, err := readQuotas(command.Context(), cluster, names)
		out := command.OutOrStdout()
		switch {
		case err != nil:
			return err
		case *output == "json":
			encoder := json.NewEncoder(out)
			encoder.SetIndent("", "  ")
			return encoder.Encode(map[string][]quotaview.View{"quotas": views})
		case len(views) == 0:
			command.PrintErrln("No ClusterResourceQuota found.")
		}
		return quotaview.Write(out, views, terminal.PaletteFor(out))
	}
	return command
}

func readQuotas(ctx context.Context, cluster *kubeconfigFlags, names []string) ([]quotaview.View, error) {
	config, err := cluster.restConfig()
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	var only metav1.ListOptions
	if len(names) > 0 {
		only.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, names[0]).String()
	}
	list, err := client.Resource(quotaapi.Resource).List(ctx, only)
	switch {
	case apierrors.IsNotFound(err):
		return nil, errors.New("the CustomResourceDefinition clusterresourcequotas.gavel.dev is not installed")
	case err != nil:
		return nil, fmt.Errorf("reading quotas: %w", err)
	case len(names) > 0 && len(list.Items) == 0:
		return nil, fmt.Errorf("there is no ClusterResourceQuota %q", names[0])
	}
	views := []quotaview.View{}
	for _, item := range list.Items {
		var quota quotaapi.Quota
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &quota); err != nil {
			return nil, fmt.Errorf("reading quota %s: %w", item.GetName(), err)
		}
		if cluster.namespace() == "" || quota.Status.Lists(cluster.namespace()) {
			views = append(views, quotaview.Of(&quota))
		}
	}
	return views, nil
}
