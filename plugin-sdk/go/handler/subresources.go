package handler

// Evict evicts a watched Pod. While a disruption budget refuses, it fails with the code unavailable.
// It needs the grant [Subresources] for `eviction`.
func (cx *Context) Evict(watch, key string) error {
	return cx.Subresource(watch, key, "eviction", Map{})
}

// Scale sets the replicas of a watched object. It needs the grant [Subresources] for `scale`.
func (cx *Context) Scale(watch, key string, replicas int32) error {
	return cx.Subresource(watch, key, "scale", Map{"replicas": replicas})
}

// Approve approves a watched CertificateSigningRequest. The reason is one word. It needs the grant
// [Subresources] for `approval`.
func (cx *Context) Approve(watch, key, reason, message string) error {
	return cx.Subresource(watch, key, "approval", Map{"type": "Approved", "reason": reason, "message": message})
}

// Deny is the opposite of [Context.Approve], under the same grant.
func (cx *Context) Deny(watch, key, reason, message string) error {
	return cx.Subresource(watch, key, "approval", Map{"type": "Denied", "reason": reason, "message": message})
}

// Resize changes the `resources` of one container of a running Pod. It needs the grant [Subresources]
// for `resize`.
func (cx *Context) Resize(watch, key, container string, resources any) error {
	return cx.Subresource(watch, key, "resize", Map{"containers": []Map{{"name": container, "resources": resources}}})
}

// Subresource writes the body that the plugin contract gives for that name. It serves for an eviction
// with a grace period, or a resize of several containers at once.
func (cx *Context) Subresource(watch, key, name string, body any) error {
	return sendJSON(body, func(text string) error { return cx.host.Subresource(watch, key, name, text) })
}
