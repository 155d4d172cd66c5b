package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// item is a listed object. It stays JSON, apart from the little that the audit itself reads.
type item struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Namespace string  `json:"namespace"`
		Name      string  `json:"name"`
		UID       string  `json:"uid"`
		Owners    []owner `json:"ownerReferences"`
	} `json:"metadata"`

	text jsontext.Value
}

// withType returns the item with the apiVersion and kind that lists of built-in kinds leave out.
func (i *item) withType(listed resource) string {
	if i.Kind != "" {
		return string(i.text)
	}
	return fmt.Sprintf(`{"apiVersion":%q,"kind":%q,%s`, listed.apiVersion(), listed.Kind, i.text[1:])
}

func newLister(config *rest.Config) (rest.Interface, error) {
	return rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
}

type listOptions struct {
	labelSelector string
	metadataOnly  bool
}

// pages lists a resource one page at a time, so that memory does not grow with the cluster. It stops at an error.
func (a *auditor) pages(ctx context.Context, listed resource, options listOptions) iter.Seq2[[]*item, error] {
	return func(yield func([]*item, error) bool) {
		for token := ""; ; {
			items, next, err := a.page(ctx, listed, options, token)
			// A slow audit can outlast the list's snapshot. The refusal carries a token for the rest as it is now.
			if refusal, refused := errors.AsType[*apierrors.StatusError](err); refused && apierrors.IsResourceExpired(err) {
				items, next, err = a.page(ctx, listed, options, cmp.Or(refusal.ErrStatus.Continue, token))
			}
			if !yield(items, err) || err != nil || next == "" {
				return
			}
			token = next
		}
	}
}

func (a *auditor) page(ctx context.Context, listed resource, options listOptions, token string) (items []*item, next string, _ error) {
	accept := "application/json"
	if options.metadataOnly {
		accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," + accept
	}
	request := a.api.Get().AbsPath(listed.path(a.Namespace, "")).SetHeader("Accept", accept).Param("limit", strconv.Itoa(a.PageSize))
	for name, value := range map[string]string{"continue": token, "labelSelector": options.labelSelector} {
		if value != "" {
			request.Param(name, value)
		}
	}
	response := request.Do(ctx)
	if err := response.Error(); err != nil {
		return nil, "", err
	}
	body, _ := response.Raw() // Its error is the one above.
	var list struct {
		Metadata struct {
			Continue string `json:"continue"`
		} `json:"metadata"`
		Items []jsontext.Value `json:"items"`
	}
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, "", fmt.Errorf("the answer is not a list: %w", err)
	}
	for _, text := range list.Items {
		listed := &item{text: text}
		if err := json.Unmarshal(text, listed); err != nil {
			return nil, "", fmt.Errorf("an item is not an object: %w", err)
		}
		items = append(items, listed)
	}
	return items, list.Metadata.Continue, nil
}
