module compat

go 1.24

require informlet.dev/sdk v0.0.0

replace informlet.dev/sdk => ../../../../plugin-sdk/go
