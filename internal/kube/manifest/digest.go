package manifest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// FolderDigest hashes the names and bytes of the files that Files finds in a folder, wherever that folder is.
func FolderDigest(folder string) (string, error) {
	// Reading a pipe would leave nothing for its real reader.
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder", folder)
	}
	names, err := Files([]string{folder})
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	for _, name := range names {
		file, err := os.Open(name)
		if err != nil {
			return "", err
		}
		content := sha256.New()
		_, err = io.Copy(content, file)
		file.Close()
		if err != nil {
			return "", err
		}
		fmt.Fprintf(digest, "%q %x\n", filepath.Base(name), content.Sum(nil))
	}
	return hex.EncodeToString(digest.Sum(nil)), nil
}
