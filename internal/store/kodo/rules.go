package kodo

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"objpipe/internal/store"
	"objpipe/internal/store/httpx"
)

// A Rule makes Kodo post a bucket's events to a URL.
type Rule struct {
	// Name is unique in the bucket.
	Name           string
	Prefix, Suffix string
	// Events left empty in Put means every event that changes an object.
	Events []string
	// CallbackURLs are tried in turn until one answers. They may hold a secret.
	CallbackURLs []string
	// AccessKey names the key pair that signs the callbacks; "" leaves them unsigned.
	AccessKey string
}

var (
	changeEvents = []string{"put", "mkfile", "copy", "move", "delete", "disable", "enable", "restore:completed"}
	// Kodo's newest table of events lacks these, so it may refuse them.
	retiredEvents = []string{"append", "deleteMarkerCreate"}

	ruleName = regexp.MustCompile(`^\w{1,49}$`)
)

// Rules manages a bucket's event rules.
type Rules struct{ api *api }

// OpenRules reads a location's settings. It makes no request.
func OpenRules(loc store.Location, o store.Options) (*Rules, error) {
	c, err := newAPI(loc, o)
	if err != nil {
		return nil, err
	}
	return &Rules{c}, nil
}

// Get returns the rule of that name, or a NotFound error.
func (r *Rules) Get(ctx context.Context, name string) (Rule, error) {
	// Kodo's SDK and its specification spell two fields differently.
	var rules []struct {
		Name             string   `json:"name"`
		Prefix           string   `json:"prefix"`
		Suffix           string   `json:"suffix"`
		Event            []string `json:"event"`
		CallbackURLs     []string `json:"callback_urls"`
		SpecCallbackURLs []string `json:"callbackURL"`
		AccessKey        string   `json:"access_key"`
		SpecAccessKey    string   `json:"accessKey"`
	}
	target := r.api.configURL() + "/events/get?bucket=" + url.QueryEscape(r.api.bucket)
	err := r.api.http.Do(ctx, "get event rules", func(a *httpx.Attempt) error {
		rules = nil
		return r.api.send(a, http.MethodGet, target, nil, &rules)
	})
	if err != nil {
		return Rule{}, err
	}
	for _, w := range rules {
		if w.Name == name {
			return Rule{
				Name: w.Name, Prefix: w.Prefix, Suffix: w.Suffix,
				Events:       w.Event,
				CallbackURLs: append(w.CallbackURLs, w.SpecCallbackURLs...),
				AccessKey:    cmp.Or(w.AccessKey, w.SpecAccessKey),
			}, nil
		}
	}
	return Rule{}, store.Errorf(store.NotFound, "the bucket has no event rule %q", name)
}

// Put adds the rule, or updates the one that has its name.
func (r *Rules) Put(ctx context.Context, rule Rule) error {
	if !ruleName.MatchString(rule.Name) {
		return store.Errorf(store.Config, "a rule's name is 1 to 49 letters, digits and underscores, which %q is not", rule.Name)
	}
	verb := "update"
	if _, err := r.Get(ctx, rule.Name); store.ClassOf(err) == store.NotFound {
		verb = "add"
	} else if err != nil {
		return err
	}
	form := url.Values{
		"name": {rule.Name}, "prefix": {rule.Prefix}, "suffix": {rule.Suffix},
		"event": rule.Events, "callbackURL": rule.CallbackURLs, "access_key": {rule.AccessKey},
	}
	if len(rule.Events) == 0 {
		form["event"] = slices.Concat(changeEvents, retiredEvents)
	}
	err := r.post(ctx, verb, form)
	if len(rule.Events) == 0 && statusOf(err) == http.StatusBadRequest {
		form["event"] = changeEvents
		err = r.post(ctx, verb, form)
	}
	if statusOf(err) == statusExists { // an attempt whose reply was lost has added it
		err = r.post(ctx, "update", form)
	}
	return withoutURLs(err, rule.CallbackURLs)
}

// Delete removes the rule of that name, or returns a NotFound error.
func (r *Rules) Delete(ctx context.Context, name string) error {
	if _, err := r.Get(ctx, name); err != nil {
		return err
	}
	err := r.post(ctx, "delete", url.Values{"name": {name}})
	if statusOf(err) == statusNoEntry { // an attempt whose reply was lost has removed it
		return nil
	}
	return err
}

func (r *Rules) post(ctx context.Context, verb string, form url.Values) error {
	form.Set("bucket", r.api.bucket)
	return r.api.http.Do(ctx, verb+" event rule", func(a *httpx.Attempt) error {
		return r.api.send(a, http.MethodPost, r.api.configURL()+"/events/"+verb, form, nil)
	})
}

// withoutURLs keeps a refusal from repeating a callback URL, which may hold a token.
func withoutURLs(err error, urls []string) error {
	refused, ok := errors.AsType[refusal](err)
	if !ok {
		return err
	}
	for _, u := range urls {
		refused.message = strings.ReplaceAll(refused.message, u, "(the callback URL)")
	}
	return store.Errorf(store.ClassOf(err), "put event rule: %w", refused)
}
