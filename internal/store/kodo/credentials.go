package kodo

import (
	"github.com/qiniu/go-sdk/v7/auth"

	"objpipe/internal/store"
	"objpipe/internal/store/settings"
)

// Credentials are a Qiniu key pair.
type Credentials struct {
	AccessKey, SecretKey string
}

// CredentialsOf reads a location's keys from the environment. It makes no request.
func CredentialsOf(loc store.Location) (Credentials, error) {
	access, secret, err := settings.Keys(loc, "QINIU_ACCESS_KEY", "QINIU_SECRET_KEY")
	return Credentials{access, secret}, err
}

func (c Credentials) signer() *auth.Credentials { return auth.New(c.AccessKey, c.SecretKey) }
