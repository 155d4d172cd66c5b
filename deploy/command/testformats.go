package command

import "github.com/gavel-policy/gavel/internal/testformat"

// TestFormats returns those that the build's modules bring.
func (b cliBackend) TestFormats() (formats []testformat.Format) {
	for _, module := range b.modules {
		if format, hasTests := module.(testformat.Format); hasTests {
			formats = append(formats, format)
		}
	}
	return formats
}
