package replica

import (
	"context"
	"fmt"
	"hash/crc32"
	"net"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/gavel-policy/gavel/adapter/internal/factcache"
	"github.com/gavel-policy/gavel/internal/stored/installation"
)

const (
	renewInterval = installation.ReportLifetime / 4
	// A replica that died without a word shows in gavel status for this long.
	deadReportLifetime = time.Minute
	// maxTextRunes keeps a report within the size of an annotation.
	maxTextRunes = 2000
)

// reporter keeps the replica's Lease. Nothing about judging depends on it, so its failures are only logged.
type reporter struct {
	replicas installation.Replicas
	name     string
	logger   *zap.Logger
	// now is the API server's time.
	now func() time.Time

	last              installation.Report
	published, pruned time.Time
	failing           bool
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// replicaName stays the same when a container restarts, and differs between processes on one machine.
func replicaName(installationName string, address net.Addr) string {
	host, _ := os.Hostname() // The address alone will do.
	host = strings.Trim(notInNames.ReplaceAllString(strings.ToLower(host), "-"), "-")
	return fmt.Sprintf("%s-%s-%08x", installationName, strings.TrimPrefix(host, installationName+"-"), crc32.ChecksumIEEE([]byte(address.String())))
}

// publish writes the report if it has changed, or if the Lease is due for renewal.
func (r *reporter) publish(ctx context.Context, report installation.Report) {
	if time.Since(r.published) < renewInterval && reflect.DeepEqual(report, r.last) {
		return
	}
	err := r.replicas.Publish(ctx, r.name, report)
	if err != nil && !r.failing && ctx.Err() == nil {
		r.logger.Warn("could not report this replica's state; gavel status will not show it", zap.Error(err))
	}
	r.failing, r.last, r.published = err != nil, report, time.Now()
	if err == nil && time.Since(r.pruned) > deadReportLifetime/2 {
		r.pruned = time.Now()
		if err := r.pruneDead(ctx); err != nil && ctx.Err() == nil {
			r.logger.Warn("could not remove dead replicas' Leases", zap.Error(err))
		}
	}
}

func (r *reporter) pruneDead(ctx context.Context) error {
	replicas, err := r.replicas.List(ctx)
	for _, replica := range replicas {
		if err == nil && r.now().Sub(replica.Reported) > deadReportLifetime {
			err = r.replicas.Withdraw(ctx, replica.Name)
		}
	}
	return err
}

func (r *reporter) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := r.replicas.Withdraw(ctx, r.name); err != nil && !r.failing {
		r.logger.Warn("could not remove this replica's Lease", zap.Error(err))
	}
}

func cacheReport(cache factcache.CacheHealth) installation.CacheReport {
	report := installation.CacheReport{Name: strings.Join(strings.Fields(cache.Kind+" "+path.Join(cache.Namespace, cache.Name)+" "+cache.LabelSelector), " ")}
	if !cache.Healthy() {
		report.Error = clip(strings.TrimSuffix(string(cache.State)+": "+cache.Error, ": "))
	}
	return report
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return clip(err.Error())
}

func clip(text string) string { return fmt.Sprintf("%.*s", maxTextRunes, text) }

func clipAll(lists ...[]string) (clipped []string) {
	for _, text := range slices.Concat(lists...) {
		clipped = append(clipped, clip(text))
	}
	return clipped
}
