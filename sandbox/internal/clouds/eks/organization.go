package eks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/poolroll/poolroll/sandbox/internal/cloud"
)

// organization is every account, and the credentials that reach them.
type organization struct {
	cfg      cloud.Config
	accounts map[string]*emulator
	keys     keyring
	// admin has the key that is in the environment.
	admin identity

	mu sync.Mutex
	// profiles are those of the shared credentials file, by name.
	profiles map[string]identity
}

// New builds the clusters' pools and launches their machines.
func New(ctx context.Context, cfg cloud.Config) (cloud.Emulator, error) {
	needed, err := cloud.NewLedger(filepath.Join(cfg.Dir, "logs", "eks.permissions"), cfg.Log)
	if err != nil {
		return nil, err
	}
	o := &organization{
		cfg: cfg, accounts: map[string]*emulator{}, admin: newUser(account, "admin", allRights),
		profiles: map[string]identity{"viewer": newUser(account, "viewer", readRights), "outsider": newUser(account, "outsider", noRights)},
	}
	o.openAccount(account, needed)
	for i, cluster := range cfg.Clusters {
		settings, err := settingsOf(cluster.Spec, i)
		if err == nil {
			err = o.openAccount(settings.Account, needed).addCluster(ctx, cluster, settings)
		}
		if err != nil {
			return nil, fmt.Errorf("cluster %q: %w", cluster.Spec.Name, err)
		}
	}
	return o, errors.Join(o.SignIn(), os.WriteFile(o.file("config"), []byte("[default]\nregion = "+regionNames[0]+"\n"), 0o600))
}

// openAccount returns an account, which it makes if need be.
func (o *organization) openAccount(id string, needed *cloud.Ledger) *emulator {
	if o.accounts[id] == nil {
		o.accounts[id] = &emulator{cfg: o.cfg, id: id, keys: &o.keys, needed: needed}
		o.profiles[profileOf(id)] = newUser(id, "admin", allRights)
	}
	return o.accounts[id]
}

func profileOf(account string) string { return "account-" + account }

func (o *organization) file(name string) string { return filepath.Join(o.cfg.Dir, "eks-"+name) }

// ServeHTTP passes a call to the account whose key signed it.
func (o *organization) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	s, _ := signatureOf(request)
	e := o.accounts[account] // any account refuses an unknown key alike
	if who, known := o.keys.find(s.keyID); known {
		e = o.accounts[who.account]
	}
	if s.service == "iam" {
		e.serveIAM(w, request, s)
		return
	}
	e.ServeHTTP(w, request)
}

func (o *organization) SignOut() { o.keys.expireAll() }

// SignIn writes new keys for the profiles. No login can reach a running
// program's environment, so the key that is there is honoured again.
func (o *organization) SignIn() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.keys.add(o.admin)
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(o.profiles)) {
		who := o.profiles[name].rekeyed()
		o.profiles[name] = who
		o.keys.add(who)
		text = append(text, who.profile(name)...)
	}
	// A reader must never find the file cut short.
	next := o.file("credentials.new")
	if err := os.WriteFile(next, text, 0o600); err != nil {
		return err
	}
	return os.Rename(next, o.file("credentials"))
}

func (o *organization) Env() []cloud.Var {
	env := []cloud.Var{
		{Name: "AWS_ENDPOINT_URL", Value: o.cfg.URL},
		{Name: "AWS_CA_BUNDLE", Value: o.cfg.CAFile},
		{Name: "AWS_ACCESS_KEY_ID", Value: o.admin.keyID},
		{Name: "AWS_SECRET_ACCESS_KEY", Value: o.admin.secret},
		{Name: "AWS_REGION", Value: regionNames[0]},
		{Name: "AWS_PROFILE", Value: "default"},
		{Name: "AWS_CONFIG_FILE", Value: o.file("config")},
		{Name: "AWS_SHARED_CREDENTIALS_FILE", Value: o.file("credentials")},
		{Name: "AWS_EC2_METADATA_DISABLED", Value: "true"},
		{Name: "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", Value: "false"},
		{Name: "AWS_USE_FIPS_ENDPOINT", Value: "false"},
		{Name: "AWS_USE_DUALSTACK_ENDPOINT", Value: "false"},
		o.cfg.CallRate("POOLROLL_AWS_CALL_RATE", 4),
	}
	for _, service := range []string{"EKS", "AUTO_SCALING", "EC2", "IAM", "SSM", "STS"} {
		env = append(env, cloud.Var{Name: "AWS_ENDPOINT_URL_" + service, Value: o.cfg.URL})
	}
	for _, name := range []string{
		"AWS_SESSION_TOKEN", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
	} {
		env = append(env, cloud.Var{Name: name})
	}
	return env
}

// regionOf takes a cluster's name in the sandbox file.
func (o *organization) regionOf(cluster string) *region {
	for _, e := range o.accounts {
		if r := find(e.regions, func(r *region) bool { return r.cluster.Spec.Name == cluster }); r != nil {
			return r
		}
	}
	return nil
}

func (o *organization) ZoneName(cluster string, number int) string {
	return o.regionOf(cluster).zoneName(number)
}

func (o *organization) Location(cluster string) map[string]string {
	r := o.regionOf(cluster)
	location := map[string]string{"region": r.name, "cluster": r.ClusterName}
	if r.Account != account {
		location["profile"] = profileOf(r.Account)
	}
	return location
}

func (o *organization) Pools(cluster string) []cloud.Pool { return o.regionOf(cluster).pools() }
