// Package programpages gives back the pages of the program that only its start needed. Initializing the packages
// touches most of the file, OPA's part too, and serving only a fraction.
package programpages
