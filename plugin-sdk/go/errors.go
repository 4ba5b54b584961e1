package sdk

import (
	"errors"
	"time"

	"informlet.dev/sdk/internal/wire"
)

// HostError is a call that the host refused or that failed. Find it with [errors.As].
//
// Its Code is denied, invalid, limit, conflict or rejected, which make the event a dead letter, or
// unavailable, gone or exists, which have it retried. In a plugin that reconciles, every code has it
// retried. Status is set for a server's answer to a request.
type HostError = wire.Failure

// HasCode reports whether err is, or wraps, a [HostError] with this code.
func HasCode(err error, code string) bool {
	var failure *HostError
	return errors.As(err, &failure) && failure.Code == code
}

// Reject marks err as one that waiting will not mend: the event is a dead letter until its object
// changes. Any unmarked error has the event retried, with back-off. Errors are logged, so keep
// secrets out of them.
func Reject(err error) error {
	return wire.Reject(err)
}

// RetryAfter marks err so that the event is retried, no sooner than after delay.
func RetryAfter(delay time.Duration, err error) error {
	if err == nil {
		return nil
	}
	return &wire.Marked{Err: err, After: delay}
}
