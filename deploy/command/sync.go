package command

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/adapter"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/admissionpolicy"
)

// syncFlags say which of a cluster's objects are policies.
type syncFlags struct {
	folder    string
	modes     map[string]string
	languages map[string]rules.SyncableLanguage
}

func addSyncFlags(command *cobra.Command, modules []rules.Module) *syncFlags {
	f, flags := &syncFlags{languages: map[string]rules.SyncableLanguage{}}, command.Flags()
	for _, module := range append([]rules.Module{admissionpolicy.New()}, modules...) {
		if language, is := module.(rules.SyncableLanguage); is {
			f.languages[module.Name()] = language
		}
	}
	flags.StringVar(&f.folder, "sync-policies", "", "write the cluster's policy objects to this folder, for the server's --synced-policies, and keep their status")
	flags.StringToStringVar(&f.modes, "sync-language", nil,
		fmt.Sprintf("also sync another language's objects, as LANGUAGE=shadow or LANGUAGE=enforce; the languages are %v", slices.Sorted(maps.Keys(f.languages))))
	command.MarkFlagsMutuallyExclusive("sync-policies", "state")
	command.MarkFlagsMutuallyExclusive("sync-language", "state")
	return f
}

// options is nil if nothing is to be synced.
func (f *syncFlags) options() (*adapter.PolicyObjects, error) {
	switch {
	case f.folder == "" && len(f.modes) > 0:
		return nil, errors.New("--sync-language needs --sync-policies")
	case f.folder == "":
		return nil, nil
	}
	objects := &adapter.PolicyObjects{Dir: f.folder}
	for _, name := range slices.Sorted(maps.Keys(f.modes)) {
		synced := adapter.SyncedLanguage{Name: name, Mode: policyapi.Mode(f.modes[name])}
		if f.languages[name] == nil {
			return nil, fmt.Errorf("--sync-language: unknown language %q%s", name, suggest.Hint(name, slices.Collect(maps.Keys(f.languages))))
		}
		if synced.Mode != policyapi.Shadow && synced.Mode != policyapi.Enforce {
			return nil, fmt.Errorf("--sync-language: write %s=shadow or %[1]s=enforce", name)
		}
		for _, resource := range f.languages[name].Resources() {
			synced.Resources = append(synced.Resources, resource.String())
		}
		objects.Languages = append(objects.Languages, synced)
	}
	return objects, nil
}
