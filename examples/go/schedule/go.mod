// Run `go mod tidy` before the first build.
module schedule

go 1.24

require (
	informlet.dev/sdk v0.0.0
	k8s.io/api v0.32.3
	k8s.io/apimachinery v0.32.3
)

replace informlet.dev/sdk => ../../../plugin-sdk/go
