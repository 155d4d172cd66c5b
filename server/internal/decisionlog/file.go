package decisionlog

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"gopkg.in/natefinch/lumberjack.v2"
)

const fileMode = 0o600

// OpenFile appends to a file that only its owner may read. Past maxMiB the file is renamed, and the
// newest few such backups are kept. A pipe or a device is written to as it is.
func OpenFile(path string, maxMiB, backups int) (io.WriteCloser, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, fileMode)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		return file, nil
	}
	if err == nil {
		err = prepare(file, info)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	// Otherwise rotation would rename the link.
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	return &lumberjack.Logger{Filename: path, MaxSize: maxMiB, MaxBackups: backups}, nil
}

// prepare mends a file that was there before: rotation copies its mode, and a crash may have torn its last line.
func prepare(file *os.File, info os.FileInfo) error {
	if info.Mode().Perm() != fileMode {
		if err := file.Chmod(fileMode); err != nil {
			return err
		}
	}
	if info.Size() == 0 {
		return nil
	}
	var last [1]byte
	_, err := file.ReadAt(last[:], info.Size()-1)
	if err == nil && last[0] != '\n' {
		_, err = file.Write(newline)
	}
	return err
}
