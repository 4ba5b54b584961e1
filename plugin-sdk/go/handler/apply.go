package handler

import (
	"errors"
	"fmt"
	"slices"

	"informlet.dev/sdk"
	"informlet.dev/sdk/internal/codec"
)

// Apply creates or updates an object by server-side apply. It needs the grant [Apply]. An object that
// this pipeline did not create is a conflict, unless the grant has `adopt`.
//
// The object has an apiVersion and a kind. In a type of k8s.io/api, those are its TypeMeta.
func (cx *Context) Apply(object any) error {
	return sendObject(object, func(text string) error { return cx.host.Apply(text, "") })
}

// Create makes an object once, under the grant [Apply]. If there is one of that name, whoever made it,
// this fails with the code exists and changes nothing. Use it for what must never be made anew, such as
// a password.
func (cx *Context) Create(object any) error {
	return sendObject(object, cx.host.Create)
}

// Recreate deletes the object and applies it anew, for a change that an apply cannot make.
func (cx *Context) Recreate(object any) error {
	return sendObject(object, func(text string) error { return cx.host.Apply(text, `{"recreate":true}`) })
}

// Delete deletes what this pipeline has made with that apiVersion, kind, namespace and name.
func (cx *Context) Delete(object any) error {
	return sendObject(object, cx.host.Delete)
}

// ApplyOwned is [Context.Apply] with this event's object as the controller, so that the cluster deletes
// the object after it. The name and the namespace default to the owner's. Nothing is applied for an
// owner that is terminating. While someone else's object has that name, the event is retried.
func (cx *Context) ApplyOwned(object any) error {
	err := cx.writeOwned(object, cx.Apply)
	// Someone else's object of that name may go, which would not enqueue this owner.
	if sdk.HasCode(err, "conflict") {
		return sdk.RetryAfter(0, err)
	}
	return err
}

// CreateOwned is [Context.Create], with the owner and the defaults of [Context.ApplyOwned].
func (cx *Context) CreateOwned(object any) error {
	return cx.writeOwned(object, cx.Create)
}

func (cx *Context) writeOwned(object any, write func(owned any) error) error {
	owner, err := cx.eventObject("an owned object")
	if err != nil || owner.Metadata.IsTerminating() {
		return err
	}
	owned, err := toMap(object, "an owned object")
	if err != nil {
		return err
	}
	if owned["metadata"] == nil {
		owned["metadata"] = Map{}
	}
	metadata, isMap := owned["metadata"].(Map)
	if !isMap {
		return sdk.Reject(errors.New("`metadata` is not an object"))
	}
	if err := setOwner(metadata, owner); err != nil {
		return err
	}
	return write(owned)
}

func setOwner(metadata Map, owner sdk.Object) error {
	if name, _ := metadata["name"].(string); name == "" {
		metadata["name"] = owner.Metadata.Name
	}
	if namespace := owner.Metadata.Namespace; namespace != "" {
		// The garbage collector would find no such owner there, and delete the object.
		if given, _ := metadata["namespace"].(string); given != "" && given != namespace {
			return sdk.Reject(errors.New("an owned object must be in its owner's namespace"))
		}
		metadata["namespace"] = namespace
	}
	owners, _ := metadata["ownerReferences"].([]any)
	owners = slices.DeleteFunc(owners, func(other any) bool {
		reference, _ := other.(Map)
		return reference["controller"] == true
	})
	metadata["ownerReferences"] = append(owners, sdk.OwnerReference{
		APIVersion: owner.APIVersion,
		Kind:       owner.Kind,
		Name:       owner.Metadata.Name,
		UID:        owner.Metadata.UID,
		Controller: true,
	})
	return nil
}

// sendObject refuses an object with no type. client-go fills that in, so it is easy to forget.
func sendObject(object any, send func(text string) error) error {
	return sendJSON(object, func(text string) error {
		var head struct {
			APIVersion, Kind string
			Metadata         struct{ Name string }
		}
		if err := codec.Decode(text, &head); err != nil {
			return err
		}
		if head.APIVersion == "" || head.Kind == "" {
			const help = "in a type of k8s.io/api, set them in its TypeMeta"
			return sdk.Reject(fmt.Errorf("the object %q needs an apiVersion and a kind; %s", head.Metadata.Name, help))
		}
		return send(text)
	})
}
