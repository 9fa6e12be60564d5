package s3

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/smithy-go/logging"

	"objpipe/internal/store"
)

// settings say how to reach a location.
type settings struct {
	endpoint    endpoint
	region      string
	credentials aws.CredentialsProvider
	// dialect is nil until the store itself has been asked.
	dialect *dialect
}

// access is the part of the settings that AWS's configuration can supply.
type access struct {
	url, region string
	credentials aws.CredentialsProvider
}

func loadSettings(ctx context.Context, loc store.Location) (settings, error) {
	var set settings
	if name := loc.Setting("DIALECT"); name != "" {
		if set.dialect = dialectNamed(name); set.dialect == nil {
			return set, store.Errorf(store.Config, "%s must be one of %s", loc.Variable("DIALECT"), dialectNames())
		}
	}
	acc, err := loadAccess(ctx, loc, set.dialect == amazon)
	if err != nil {
		return set, err
	}
	set.endpoint = endpoint{scheme: "https"}
	if acc.url != "" {
		var ok bool
		if set.endpoint, ok = parseEndpoint(acc.url); !ok {
			return set, store.Errorf(store.Config, "the endpoint (%s, or AWS's setting) must look like https://host[:port]", loc.Variable("ENDPOINT"))
		}
	}
	set.credentials, set.region = acc.credentials, cmp.Or(acc.region, set.endpoint.likelyRegion())
	if !regionPattern.MatchString(set.region) {
		return set, store.Errorf(store.Config, "the region (%s, or AWS's setting) must look like us-east-1", loc.Variable("REGION"))
	}
	hosted, _ := dialectOfHost(set.endpoint.hostIn(set.region))
	set.dialect = cmp.Or(set.dialect, hosted)

	switch strings.ToLower(loc.Setting("ADDRESSING")) {
	case "":
		// A wildcard certificate does not cover a bucket name with dots.
		set.endpoint.byHost = hosted != nil && hosted.byHost && !strings.ContainsAny(loc.Bucket, "._") && loc.Bucket == strings.ToLower(loc.Bucket)
	case "host":
		set.endpoint.byHost = true
	case "path":
	default:
		return set, store.Errorf(store.Config, "%s must be path or host", loc.Variable("ADDRESSING"))
	}
	return set, nil
}

func loadAccess(ctx context.Context, loc store.Location, meansAWS bool) (access, error) {
	acc := access{url: loc.Setting("ENDPOINT"), region: loc.Setting("REGION")}
	id, secret := loc.Setting("ACCESS_KEY"), loc.Setting("SECRET_KEY")
	if (id == "") != (secret == "") {
		return acc, store.Errorf(store.Config, "set both %s and %s", loc.Variable("ACCESS_KEY"), loc.Variable("SECRET_KEY"))
	}
	if id != "" {
		acc.credentials = credentials.NewStaticCredentialsProvider(id, secret, loc.Setting("SESSION_TOKEN"))
		if acc.url != "" {
			return acc, nil
		}
	}
	err := acc.fillFromAWS(ctx, loc)
	if _, missing := errors.AsType[config.SharedConfigProfileNotExistError](err); !missing {
		return acc, err
	}
	switch {
	case loc.Name == "":
		return acc, store.Errorf(store.Config, "AWS_PROFILE names no profile")
	case id == "":
		return acc, store.Errorf(store.Config, "%q has no credentials: set %s, %s and %s, or add an AWS profile of that name",
			loc.Name, loc.Variable("ENDPOINT"), loc.Variable("ACCESS_KEY"), loc.Variable("SECRET_KEY"))
	case !meansAWS && acc.region == "":
		return acc, store.Errorf(store.Config, "set %s, or for AWS itself %s", loc.Variable("ENDPOINT"), loc.Variable("REGION"))
	}
	return acc, nil
}

// fillFromAWS completes acc from the profile of the location's name or, with no
// name, from AWS's usual variables and files. The SDK's own errors are not
// passed on, because they may quote a credential helper's output.
func (acc *access) fillFromAWS(ctx context.Context, loc store.Location) error {
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(loc.Name),
		config.WithLogger(logging.Nop{}),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute }))
	if _, missing := errors.AsType[config.SharedConfigProfileNotExistError](err); missing {
		return err
	} else if err != nil {
		return store.Errorf(store.Config, "AWS's variables or files are not valid; `aws configure list` tells more")
	}
	var profile config.SharedConfig
	for _, source := range cfg.ConfigSources {
		if p, ok := source.(config.SharedConfig); ok {
			profile = p
		}
	}
	profileURL, _, _ := profile.GetServiceBaseEndpoint(ctx, "S3") // it only reads a map
	if loc.Name != "" {
		// Two names in one command must not be sent to one place by a variable.
		acc.url = cmp.Or(acc.url, profileURL, profile.BaseEndpoint)
		acc.region = cmp.Or(acc.region, profile.Region)
	}
	acc.url = strings.TrimSpace(cmp.Or(acc.url, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), profileURL, profile.BaseEndpoint))
	acc.region = strings.TrimSpace(cmp.Or(acc.region, cfg.Region))
	if acc.credentials != nil {
		return nil
	}
	if loc.Name != "" && !namesCredentials(profile) {
		return store.Errorf(store.Config, "the AWS profile %q has no credentials; add some, or set %s and %s",
			loc.Name, loc.Variable("ACCESS_KEY"), loc.Variable("SECRET_KEY"))
	}
	acc.credentials = cfg.Credentials
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return store.Errorf(store.Config, "found no credentials: set %s and %s, or AWS's usual ones (`aws configure list` tells more)",
			loc.Variable("ACCESS_KEY"), loc.Variable("SECRET_KEY"))
	}
	return nil
}

// namesCredentials is false where the SDK would fall back on the machine's own role.
func namesCredentials(p config.SharedConfig) bool {
	return p.Credentials.HasKeys() || p.Source != nil ||
		cmp.Or(p.CredentialSource, p.CredentialProcess, p.WebIdentityTokenFile, p.SSOSessionName, p.SSOStartURL, p.LoginSession) != ""
}
