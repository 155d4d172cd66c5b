package traffic

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// A record holds a request and a response, each of at most one message.
	maxLineBytes = 2 * gavelv1.MaxMessageBytes
	bufferBytes  = 64 << 10
)

var (
	errLineLost   = errors.New("the line is too long, or cut off")
	gzipMagic     = []byte{0x1f, 0x8b}
	byteOrderMark = []byte("\uFEFF")
)

// listFiles replaces each folder by the files in it, and names no file twice.
func listFiles(paths []string) (files []string, _ error) {
	for _, path := range paths {
		if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
			files = append(files, filepath.Clean(path))
			continue
		}
		members, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		for _, member := range members {
			if !member.IsDir() && !strings.HasPrefix(member.Name(), ".") {
				files = append(files, filepath.Join(path, member.Name()))
			}
		}
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}

// file is a log that is being read.
type file struct {
	io.Closer
	name   string
	line   int
	reader *bufio.Reader
	ended  bool
}

func openFile(path string, stdin io.Reader) (*file, error) {
	source := io.NopCloser(stdin)
	if path != "-" {
		var err error
		if source, err = os.Open(path); err != nil {
			return nil, err
		}
	}
	buffered := bufio.NewReader(source)
	var text io.Reader = buffered
	// An error here comes again with the first line.
	if start, _ := buffered.Peek(len(gzipMagic)); bytes.Equal(start, gzipMagic) {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("reading %s: %w", path, err), source.Close())
		}
		text = unzipped
	}
	// PowerShell's > writes UTF-16.
	text = transform.NewReader(text, unicode.BOMOverride(transform.Nop))
	return &file{Closer: source, name: path, reader: bufio.NewReaderSize(text, bufferBytes)}, nil
}

// nextLine returns a line that is valid until the next call, or errLineLost, or io.EOF.
func (f *file) nextLine() ([]byte, error) {
	if f.ended {
		return nil, io.EOF
	}
	f.line++
	line, err := f.reader.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		line = bytes.Clone(line)
	}
	for errors.Is(err, bufio.ErrBufferFull) {
		var more []byte
		if more, err = f.reader.ReadSlice('\n'); len(line) <= maxLineBytes {
			line = append(line, more...)
		}
	}
	f.ended = err != nil
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) || len(line) > maxLineBytes:
		return nil, errLineLost
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	default:
		return bytes.TrimSpace(bytes.TrimPrefix(line, byteOrderMark)), nil
	}
}
