package eks

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"k8s.io/client-go/rest"

	"github.com/poolroll/poolroll/providers/internal/failures"
)

// tokenLife leaves a margin under the 15 minutes for which EKS honours a token.
const tokenLife = 10 * time.Minute

// tokenSource makes EKS's bearer tokens: presigned calls of GetCallerIdentity.
type tokenSource struct {
	sts     *sts.Client
	cluster string

	mu      sync.Mutex
	token   string
	expires time.Time
}

func (s *tokenSource) get(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.expires) {
		return s.token, nil
	}
	signer, err := s.sts.Options().Credentials.Retrieve(ctx)
	if err != nil {
		return "", err
	}
	signed, err := sts.NewPresignClient(s.sts).PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{},
		sts.WithPresignClientFromClientOptions(sts.WithAPIOptions(
			smithyhttp.SetHeaderValue("x-k8s-aws-id", s.cluster),
			smithyhttp.SetHeaderValue("X-Amz-Expires", "60"),
		)))
	if err != nil {
		return "", classify(err, "sign a token for EKS cluster %s", s.cluster)
	}
	s.token = "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(signed.URL))
	s.expires = time.Now().Add(tokenLife)
	// A token dies with the credentials that signed it.
	if signer.CanExpire && signer.Expires.Before(s.expires) {
		s.expires = signer.Expires
	}
	return s.token, nil
}

func (s *tokenSource) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expires = time.Time{}
}

// checkSignIn asks STS whether the credentials have run out. The API server answers
// 401 both for that and for an identity that has no access entry.
func (s *tokenSource) checkSignIn(ctx context.Context) error {
	_, err := s.sts.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if failure := classify(err, "sign in to EKS cluster %s", s.cluster); failures.SignedOut(failure) {
		return failure
	}
	return nil
}

// bearer signs requests to the API server.
type bearer struct {
	source *tokenSource
	next   http.RoundTripper
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := b.source.get(request.Context())
	if err != nil {
		if request.Body != nil {
			err = errors.Join(err, request.Body.Close())
		}
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := b.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	b.source.forget()
	if lapse := b.source.checkSignIn(request.Context()); lapse != nil {
		return nil, errors.Join(lapse, response.Body.Close())
	}
	return response, nil
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (b bearer) WrappedRoundTripper() http.RoundTripper { return b.next }

func (p *provider) Kubernetes(ctx context.Context) (*rest.Config, error) {
	cluster, err := p.describeCluster(ctx)
	if err != nil {
		return nil, err
	}
	if cluster.Endpoint == nil || cluster.CertificateAuthority == nil {
		return nil, refuse("EKS cluster %s is %s and has no API endpoint", p.cluster, cluster.Status)
	}
	authority, err := base64.StdEncoding.DecodeString(aws.ToString(cluster.CertificateAuthority.Data))
	if err != nil {
		return nil, refuse("EKS cluster %s has a malformed certificate authority: %v", p.cluster, err)
	}
	source := &tokenSource{sts: p.sts, cluster: aws.ToString(cluster.Name)}
	return &rest.Config{
		Host:            *cluster.Endpoint,
		TLSClientConfig: rest.TLSClientConfig{CAData: authority},
		WrapTransport:   func(next http.RoundTripper) http.RoundTripper { return bearer{source, next} },
	}, nil
}
