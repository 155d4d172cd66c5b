package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

const maxReasonBytes = 500

// installationFlags name an installation of Gavel in a cluster.
type installationFlags struct {
	*kubeconfigFlags
	name string
	// clock is set by the calls of the clients that connect returns.
	clock kubeclient.Clock
}

func addInstallationFlags(command *cobra.Command) *installationFlags {
	f := &installationFlags{kubeconfigFlags: addKubeconfigFlags(command)}
	command.Flags().StringVar(&f.name, "name", installation.DefaultName, "the installation's name, as given to gavel adapter")
	return f
}

func (f *installationFlags) connect() (kubernetes.Interface, installation.Configurations, error) {
	configurations := installation.Configurations{Name: f.name}
	config, err := f.restConfig()
	if err != nil {
		return nil, configurations, err
	}
	config.Wrap(f.clock.Observe)
	if configurations.Client, err = dynamic.NewForConfig(config); err != nil {
		return nil, configurations, err
	}
	client, err := kubernetes.NewForConfig(config)
	return client, configurations, err
}

func newBreakglassCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "breakglass (--for DURATION --reason TEXT | --end)",
		Short: "Suspend enforcement for a time",
		Long: `Stop the API server from calling Gavel, for a time. It works while Gavel is down. When the time
is over, any running adapter restores enforcement. Running it again replaces the time.`,
		Example: `  gavel breakglass --for 30m --reason "the image rule blocks the hotfix"
  gavel breakglass --end`,
		Args: cobra.NoArgs,
	}
	target, flags := addInstallationFlags(command), command.Flags()
	command.Flag("namespace").Usage = "Gavel's own namespace; a suspension always covers the whole cluster"
	duration := flags.Duration("for", 0, "how long to suspend enforcement, such as 30m")
	reason := flags.String("reason", "", "why, for the Event and for gavel status")
	end := flags.Bool("end", false, "restore enforcement now")
	command.MarkFlagsMutuallyExclusive("for", "end")

	command.RunE = func(command *cobra.Command, _ []string) error {
		switch {
		case !*end && (*duration <= 0 || strings.TrimSpace(*reason) == ""):
			return errors.New("give --for with a positive duration and --reason, or --end")
		case len(*reason) > maxReasonBytes:
			return fmt.Errorf("--reason is longer than %d bytes", maxReasonBytes)
		}
		client, configurations, err := target.connect()
		if err != nil {
			return err
		}
		ctx := command.Context()
		if err := checkNamespace(ctx, configurations, target.namespace()); err != nil {
			return err
		}
		user := whoAmI(ctx, client)
		var suspension *installation.Suspension
		eventReason, message := installation.SuspensionEnded, "Policies are enforced again"
		if !*end {
			// Rounded up, so that it is never shorter than was asked.
			until := target.clock.Now().Add(*duration).Add(time.Second).Truncate(time.Second).UTC()
			suspension = &installation.Suspension{Until: until, Reason: *reason, By: user}
			eventReason, message = installation.SuspensionStarted, "Enforcement is suspended until "+until.Format(time.RFC3339)
		}
		record, wasSuspended, err := suspend(ctx, configurations, suspension)
		if err != nil {
			return err
		}
		if *end && !wasSuspended {
			_, err := fmt.Fprintln(command.OutOrStdout(), "Enforcement was not suspended.")
			return err
		}
		if err := installation.Announce(ctx, client.CoreV1(), record, eventReason, message+attribution(user, *reason)); err != nil {
			command.PrintErrln("warning:", plaintext.Line(err.Error()))
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), message+".")
		return err
	}
	return command
}

// checkNamespace takes -n as gavel status does, for Gavel's own. Whoever names another expects less than would be suspended.
func checkNamespace(ctx context.Context, configurations installation.Configurations, namespace string) error {
	if namespace == "" {
		return nil
	}
	for _, kind := range []installation.Kind{installation.Validating, installation.Mutating} {
		configuration, err := configurations.Get(ctx, kind)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		if own := configuration.Annotations[installation.NamespaceAnnotation]; own != "" && own != namespace {
			return fmt.Errorf("-n %s: a suspension covers the whole cluster, so nothing was changed. Leave -n out, or name Gavel's own namespace, %s. "+
				"To spare one namespace, write an Exception", namespace, own)
		}
	}
	return nil
}

// whoAmI gives up soon and returns nothing: in an emergency, a name is not worth a wait.
func whoAmI(ctx context.Context, client kubernetes.Interface) string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	return review.Status.UserInfo.Username
}

func attribution(user, reason string) (text string) {
	if user != "" {
		text += " (" + user + ")"
	}
	if reason != "" {
		text += ": " + reason
	}
	return plaintext.Line(text)
}

// suspend writes the record first, in the validating configuration, since adapters follow that one.
// A failure with one configuration does not keep it from the other.
func suspend(ctx context.Context, configurations installation.Configurations, suspension *installation.Suspension) (record *installation.Configuration, wasSuspended bool, _ error) {
	var failures, absences []error
	for _, kind := range []installation.Kind{installation.Validating, installation.Mutating} {
		isIdle := false
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			configuration, err := configurations.Get(ctx, kind)
			if err != nil {
				return err
			}
			if !installation.IsKept(configuration) {
				isIdle = len(configuration.Webhooks) == 0
				return fmt.Errorf("no adapter keeps %s %s, so none would end a suspension: edit it yourself", kind, configuration.Name)
			}
			wasSuspended = wasSuspended || installation.SuspensionOf(configuration) != nil
			installation.Suspend(configuration, suspension)
			if err = configurations.Save(ctx, configuration); err == nil && record == nil {
				record = configuration
			}
			return err
		})
		// Someone may have deleted one of the two in the same emergency, or a platform may have refused its webhooks.
		if apierrors.IsNotFound(err) || isIdle {
			absences = append(absences, err)
		} else if err != nil {
			failures = append(failures, err)
		}
	}
	switch {
	case record == nil:
		return nil, false, errors.Join(append(failures, absences...)...)
	case len(failures) > 0:
		return nil, false, fmt.Errorf("only %s %s was changed: %w", record.Kind, record.Name, failures[0])
	}
	return record, wasSuspended, nil
}
