package command

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

// listen opens "host:port" or "unix:///path".
func listen(ctx context.Context, address string) (net.Listener, error) {
	path, isUnix := strings.CutPrefix(address, "unix:")
	if !isUnix {
		return new(net.ListenConfig).Listen(ctx, "tcp", address)
	}
	path = strings.TrimPrefix(path, "//")
	if isStaleSocket(ctx, path) {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	return new(net.ListenConfig).Listen(ctx, "unix", path)
}

// isStaleSocket recognises what a killed server leaves behind, which would keep the next from starting.
func isStaleSocket(ctx context.Context, path string) bool {
	if file, err := os.Lstat(path); err != nil || file.Mode().Type() != fs.ModeSocket {
		return false
	}
	connection, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err == nil {
		_ = connection.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// dialAddress spells a listener's address as gavel.Dial takes it.
func dialAddress(listener net.Listener) string {
	address := listener.Addr()
	if address.Network() != "unix" {
		return address.String()
	}
	if strings.HasPrefix(address.String(), "/") {
		return "unix://" + address.String()
	}
	return "unix:" + address.String()
}

// isLocal reports whether only this machine can reach the listener.
func isLocal(listener net.Listener) bool {
	address, isTCP := listener.Addr().(*net.TCPAddr)
	return !isTCP || address.IP.IsLoopback()
}
