// Package tombstone owns the record of keys that were deleted at a destination
// after cut-over, and that the source's copy must therefore never bring back.
// docs/formats/tombstones.md describes what it stores.
package tombstone

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"
	"time"

	"objpipe/internal/providers"
	"objpipe/internal/store"
)

const (
	version = 1
	// The marker tells a set with no tombstones from a place that holds no set.
	markerName    = "objpipe-tombstones.json"
	maxMarkerSize = 4096
)

type marker struct {
	Version int `json:"version"`
}

// record is a tombstone's content. It is for people; only its name is looked up.
type record struct {
	Bucket  string    `json:"bucket"`
	Key     string    `json:"key"` // percent-encoded, as a key may be any bytes
	Deleted time.Time `json:"deleted"`
}

// A Set is the tombstones of one destination bucket. It is safe for concurrent
// use, also by several processes, and caches nothing.
type Set struct {
	store  store.Destination
	where  store.Location
	bucket string
	fresh  bool
}

// Open opens the tombstones that where holds for dst's bucket, whatever dst's
// settings name and prefix. Unless o.Create is set, where must hold a set.
func Open(ctx context.Context, where, dst store.Location, o store.Options) (*Set, error) {
	// What is asked of the migrated objects, such as a public ACL, is not meant for
	// tombstones. Absence may be weak because Has confirms it by the marker.
	opened, err := providers.OpenDestination(ctx, where, store.Options{
		Conns: o.Conns, Attempts: o.Attempts, Stall: o.Stall, RequestRate: o.RequestRate,
		Create: o.Create, WeakAbsence: true,
	})
	if err != nil {
		return nil, fmt.Errorf("tombstones: %w", err)
	}
	s := (&Set{store: opened, where: where}).For(dst)
	err = s.checkVersion(ctx)
	if store.ClassOf(err) == store.NotFound {
		if !o.Create {
			return nil, store.Errorf(store.Config, "%s holds no tombstones: it has no %s; name the location that srvobj was given", where, markerName)
		}
		s.fresh = true
		err = s.put(ctx, where.Folder()+markerName, marker{version})
	}
	if err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

// For returns the tombstones that the same location holds for another bucket.
func (s *Set) For(dst store.Location) *Set {
	other := *s
	other.bucket = store.Location{Provider: dst.Provider, Bucket: dst.Bucket}.String()
	return &other
}

// Fresh reports whether Open found no set at the location, and started one.
func (s *Set) Fresh() bool { return s.fresh }

// Has reports whether the destination's whole key has a tombstone. It says no
// only while the set is still there to be asked.
func (s *Set) Has(ctx context.Context, dstKey string) (bool, error) {
	_, err := s.store.Stat(ctx, s.name(dstKey))
	if store.ClassOf(err) != store.NotFound {
		return err == nil, s.explain(err)
	}
	_, err = s.store.Stat(ctx, s.where.Folder()+markerName)
	if store.ClassOf(err) == store.NotFound {
		err = store.Errorf(store.NoBucket, "%s has vanished; mount or restore the location", markerName)
	}
	return false, s.explain(err)
}

// Add durably gives the key a tombstone, and reports whether it had none.
func (s *Set) Add(ctx context.Context, dstKey string) (added bool, err error) {
	if has, err := s.Has(ctx, dstKey); has || err != nil {
		return false, err
	}
	err = s.put(ctx, s.name(dstKey), record{s.bucket, url.PathEscape(dstKey), time.Now().UTC().Truncate(time.Second)})
	return err == nil, s.explain(err)
}

// Remove takes away the key's tombstone, if it has one.
func (s *Set) Remove(ctx context.Context, dstKey string) error {
	info, err := s.store.Stat(ctx, s.name(dstKey))
	if err == nil {
		err = s.store.Delete(ctx, info)
	}
	if store.ClassOf(err) == store.NotFound {
		return nil
	}
	return s.explain(err)
}

// name is a hash, which every store can hold and none aliases.
func (s *Set) name(dstKey string) string {
	sum := sha256.Sum256([]byte(s.bucket + "\x00" + dstKey))
	digits := hex.EncodeToString(sum[:])
	return s.where.Folder() + digits[:2] + "/" + digits
}

func (s *Set) checkVersion(ctx context.Context) error {
	info, err := s.store.Stat(ctx, s.where.Folder()+markerName)
	if err != nil {
		return err
	}
	text := make([]byte, min(info.Size, maxMarkerSize))
	if _, err := s.store.Read(ctx, info, 0, text); err != nil {
		return err
	}
	var m marker
	if err := json.Unmarshal(text, &m); err != nil {
		return store.Errorf(store.Config, "%s is damaged (%w); restore it from a backup", markerName, err)
	}
	if m.Version != version {
		return store.Errorf(store.Config, "they have format version %d, and this objpipe reads version %d; use the release that wrote them", m.Version, version)
	}
	return nil
}

func (s *Set) put(ctx context.Context, name string, content any) error {
	body, err := json.Marshal(content)
	if err != nil {
		return err
	}
	body = append(body, '\n')
	return s.store.Put(ctx, store.Write{Key: name, Size: int64(len(body)), ModTime: time.Now()}, body, md5.Sum(body))
}

func (s *Set) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("tombstones in %s: %w", s.where, err)
}
