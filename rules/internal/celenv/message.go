package celenv

import (
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// Message returns the result of a messageExpression, or "" where Kubernetes falls back on the fixed message.
func Message(result ref.Val) string {
	text, _ := result.(types.String)
	message := strings.TrimSpace(string(text))
	if len(message) > celconfig.MaxEvaluatedMessageExpressionSizeBytes || strings.Contains(message, "\n") {
		return ""
	}
	return message
}
