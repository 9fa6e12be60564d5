package kodo

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// A Rule asks for notifications of a bucket's events.
type Rule struct {
	Name, Prefix, Suffix string
	Events               []string
	// CallbackURLs are tried in turn.
	CallbackURLs []string
	// AccessKey, if set, has the notifications signed.
	AccessKey string
}

var (
	currentEvents = []string{"put", "mkfile", "copy", "move", "delete", "disable", "enable", "restore:completed"}
	allEvents     = slices.Concat(currentEvents, []string{"append", "deleteMarkerCreate", "predelete"})
	ruleName      = regexp.MustCompile(`^[A-Za-z0-9_]{1,49}$`)
)

// AddRule adds a rule without a request. With no Events it matches all.
func (s *Server) AddRule(bucket string, rule Rule) {
	if len(rule.Events) == 0 {
		rule.Events = allEvents
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.ensure(bucket)
	b.rules = append(b.rules, rule)
}

// Rules returns a bucket's rules.
func (s *Server) Rules(bucket string) []Rule {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if b := s.buckets[bucket]; b != nil {
		return slices.Clone(b.rules)
	}
	return nil
}

func (s *Server) rules(c *call) {
	bucket := c.form.Get("bucket")
	if _, status := s.lookup(bucket, ""); status == statusNoBucket {
		c.fail(status)
		return
	}
	verb := strings.TrimPrefix(c.R.URL.Path, "/events/")
	if verb == "get" {
		c.reply(http.StatusOK, spellRules(s.Rules(bucket), c.modes.SpecRules))
		return
	}
	rule := Rule{
		Name: c.form.Get("name"), Prefix: c.form.Get("prefix"), Suffix: c.form.Get("suffix"),
		Events: c.form["event"], CallbackURLs: c.form["callbackURL"], AccessKey: c.form.Get("access_key"),
	}
	status := http.StatusBadRequest
	if c.R.Method == http.MethodPost && (verb == "delete" || s.valid(rule, c.modes)) {
		status = s.changeRules(bucket, verb, rule)
	}
	if status != http.StatusOK {
		c.fail(status)
		return
	}
	if c.LosesReply() {
		c.HangUp()
	}
	c.send(status, nil)
}

func (s *Server) valid(rule Rule, modes Modes) bool {
	known := allEvents
	if modes.SpecRules {
		known = currentEvents
	}
	return ruleName.MatchString(rule.Name) && len(rule.Events) > 0 && len(rule.CallbackURLs) > 0 &&
		(rule.AccessKey == "" || rule.AccessKey == s.AccessKey) &&
		!slices.ContainsFunc(rule.Events, func(e string) bool { return !slices.Contains(known, e) })
}

func (s *Server) changeRules(bucket, verb string, rule Rule) (status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.ensure(bucket)
	switch at := slices.IndexFunc(b.rules, func(r Rule) bool { return r.Name == rule.Name }); {
	case verb == "add" && at >= 0:
		return statusExists
	case verb == "add":
		b.rules = append(b.rules, rule)
	case at < 0:
		return statusNoEntry
	case verb == "update":
		b.rules[at] = rule
	case verb == "delete":
		b.rules = slices.Delete(b.rules, at, at+1)
	default:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

func spellRules(rules []Rule, asSpec bool) (spelled []map[string]any) {
	urls, accessKey := "callback_urls", "access_key"
	if asSpec {
		urls, accessKey = "callbackURL", "accessKey"
	}
	for _, r := range rules {
		spelled = append(spelled, map[string]any{
			"name": r.Name, "prefix": r.Prefix, "suffix": r.Suffix, "event": r.Events, urls: r.CallbackURLs, accessKey: r.AccessKey,
		})
	}
	return spelled
}
