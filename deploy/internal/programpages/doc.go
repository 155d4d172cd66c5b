// Package programpages unmaps the parts of the program's file that a process has touched so far.
//
// Starting touches most of it, since Kubernetes' packages register their types and the kernel maps
// the neighbours of each page. Serving needs half. What is needed again comes back from the page cache.
package programpages
