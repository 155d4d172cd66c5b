// Package expiry has what the server and its reports must agree on about the end of an exception.
package expiry

import "time"

// Notice is how long before its end an exception starts to warn.
const Notice = 14 * 24 * time.Hour

// Code is that of the warning, which is the one finding that is not about the object.
const Code = "ExceptionExpiring"
