package eks

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// apiError is a refusal as AWS sends it.
type apiError struct {
	status        int
	code, message string
}

func fail(status int, code, format string, args ...any) *apiError {
	return &apiError{status, code, fmt.Sprintf(format, args...)}
}

func badRequest(code, format string, args ...any) *apiError {
	return fail(http.StatusBadRequest, code, format, args...)
}

// dialect is how one service spells what all of them say.
type dialect struct {
	unknownKey, badSignature, denied, serverFault string
	throttled                                     apiError
	// contentType is empty for XML.
	contentType string
}

func dialectOf(service string) dialect {
	switch service {
	case "ec2":
		return dialect{"AuthFailure", "AuthFailure", "UnauthorizedOperation", "InternalError",
			apiError{http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded."}, ""}
	case "autoscaling", "sts":
		return dialect{"InvalidClientTokenId", "SignatureDoesNotMatch", "AccessDenied", "InternalFailure",
			apiError{http.StatusBadRequest, "Throttling", "Rate exceeded"}, ""}
	case "ssm":
		return dialect{"UnrecognizedClientException", "InvalidSignatureException", "AccessDeniedException", "InternalServerError",
			apiError{http.StatusBadRequest, "ThrottlingException", "Rate exceeded"}, "application/x-amz-json-1.1"}
	}
	return dialect{"UnrecognizedClientException", "InvalidSignatureException", "AccessDeniedException", "ServerException",
		apiError{http.StatusTooManyRequests, "TooManyRequestsException", "Too Many Requests"}, "application/json"}
}

// call is one signed request. Its handler returns a document in the service's format.
type call struct {
	service, action string
	// needs are the permissions that it takes beside its own action.
	needs  []string
	handle func() (any, *apiError)
}

func (c call) changes() bool {
	return !slices.ContainsFunc([]string{"Describe", "List", "Get"}, func(verb string) bool { return strings.HasPrefix(c.action, verb) })
}

func (e *emulator) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	s, signed := signatureOf(request)
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, 1<<20))
	var reply []byte
	var refusal *apiError
	switch {
	case err != nil:
		refusal = badRequest("InvalidRequest", "%v", err)
	case !signed:
		refusal = fail(http.StatusForbidden, "MissingAuthenticationToken", "Missing Authentication Token")
	default:
		reply, refusal = e.answer(request, body, s)
	}
	w.Header().Set("Content-Type", cmp.Or(dialectOf(s.service).contentType, "text/xml"))
	w.Header().Set("X-Amzn-Requestid", uuid.NewString())
	if refusal != nil {
		if reply, err = encodeError(s.service, refusal); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("X-Amzn-Errortype", refusal.code)
		w.WriteHeader(refusal.status)
		e.cfg.Log.Info("eks refused a call", "service", s.service, "code", refusal.code, "message", refusal.message)
	}
	if _, err := w.Write(reply); err != nil {
		e.cfg.Log.Info("eks could not answer", "error", err)
	}
}

func (e *emulator) answer(request *http.Request, body []byte, s signature) ([]byte, *apiError) {
	who, refusal := e.verify(request, body, s)
	if refusal != nil {
		return nil, refusal
	}
	r := find(e.regions, func(r *region) bool { return r.name == s.region })
	c := r.route(request, body, s.service)
	if s.service == "sts" {
		c = e.routeSTS(request, body, who)
	}
	words := dialectOf(s.service)
	switch {
	case c.handle == nil:
		return nil, badRequest("InvalidAction", "The sandbox does not emulate %s:%s.", s.service, c.action)
	case s.service == "sts":
		return c.run()
	case who.rights == noRights, who.rights == readRights && c.changes():
		return nil, denial(c, who, c.service+":"+c.action)
	case r == nil:
		return nil, fail(http.StatusNotFound, "ResourceNotFoundException", "No cluster found in region %s.", s.region)
	}
	if refusal := e.authorize(r, c, who); refusal != nil {
		return nil, refusal
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cluster.Throttled() || s.service == "autoscaling" && !r.budget.spend(r.cluster) {
		return nil, &words.throttled
	}
	reply, refusal := c.run()
	if refusal == nil && c.changes() {
		e.cfg.Log.Info("eks made a change", "cluster", r.cluster.Spec.Name, "action", c.service+":"+c.action)
		if r.cluster.ReplyLost() {
			return nil, fail(http.StatusInternalServerError, words.serverFault, "An internal error has occurred.")
		}
	}
	return reply, refusal
}

// route finds a request's handler. r may be nil, since it runs none.
func (r *region) route(request *http.Request, body []byte, service string) call {
	switch service {
	case "eks":
		return r.routeEKS(request, body)
	case "ssm":
		c := call{service: service, action: strings.TrimPrefix(request.Header.Get("X-Amz-Target"), "AmazonSSM.")}
		if c.action == "GetParameter" {
			c.handle = func() (any, *apiError) { return getParameter(body) }
		}
		return c
	}
	values, err := url.ParseQuery(cmp.Or(string(body), request.URL.RawQuery))
	c := call{service: service, action: values.Get("Action"), needs: queryNeeds(service, values.Get("Action"), form(values))}
	handler := queryActions[service+":"+c.action]
	switch {
	case err != nil:
		c.handle = func() (any, *apiError) { return nil, badRequest("MalformedQueryString", "%v", err) }
	case handler != nil:
		c.handle = func() (any, *apiError) { return handler(r, form(values)) }
	}
	return c
}

var queryActions = map[string]func(*region, form) (any, *apiError){
	"autoscaling:DescribeAutoScalingGroups":           (*region).describeGroups,
	"autoscaling:DescribeAutoScalingInstances":        (*region).describeGroupInstances,
	"autoscaling:DescribeTags":                        (*region).describeGroupTags,
	"autoscaling:CreateAutoScalingGroup":              (*region).createGroup,
	"autoscaling:UpdateAutoScalingGroup":              onGroup((*region).updateGroup),
	"autoscaling:DeleteAutoScalingGroup":              onGroup((*region).deleteGroup),
	"autoscaling:SetDesiredCapacity":                  onGroup((*region).setDesiredCapacity),
	"autoscaling:TerminateInstanceInAutoScalingGroup": (*region).terminateInstance,
	"autoscaling:DetachInstances":                     onGroup((*region).detachInstances),
	"autoscaling:AttachInstances":                     onGroup((*region).attachInstances),
	"autoscaling:SetInstanceProtection":               onGroup((*region).setInstanceProtection),
	"autoscaling:SuspendProcesses":                    onGroup((*region).suspendProcesses),
	"autoscaling:ResumeProcesses":                     onGroup((*region).resumeProcesses),
	"autoscaling:CreateOrUpdateTags":                  (*region).createOrUpdateTags,
	"autoscaling:DeleteTags":                          (*region).deleteTags,
	"autoscaling:DescribeScalingActivities":           onGroup((*region).describeActivities),
	"autoscaling:DescribeLifecycleHooks":              onGroup((*region).describeHooks),
	"autoscaling:PutLifecycleHook":                    onGroup((*region).putHook),
	"autoscaling:AttachLoadBalancerTargetGroups":      onGroup((*region).attachTargetGroups),
	"autoscaling:AttachLoadBalancers":                 onGroup((*region).attachLoadBalancers),
	"autoscaling:DescribePolicies":                    onGroup((*region).describePolicies),
	"autoscaling:DescribeScheduledActions":            onGroup((*region).describeScheduledActions),
	"autoscaling:DescribeInstanceRefreshes":           onGroup((*region).describeRefreshes),
	"autoscaling:StartInstanceRefresh":                onGroup((*region).startRefresh),
	"autoscaling:DescribeNotificationConfigurations":  (*region).describeNotifications,
	"autoscaling:PutNotificationConfiguration":        onGroup((*region).putNotification),
	"autoscaling:EnableMetricsCollection":             onGroup((*region).enableMetrics),
	"ec2:DescribeLaunchTemplates":                     (*region).describeTemplates,
	"ec2:DescribeLaunchTemplateVersions":              (*region).describeTemplateVersions,
	"ec2:CreateLaunchTemplateVersion":                 (*region).createTemplateVersion,
	"ec2:CreateLaunchTemplate":                        (*region).createTemplate,
	"ec2:DeleteLaunchTemplate":                        (*region).deleteTemplate,
	"autoscaling:AttachTrafficSources":                onGroup((*region).attachTrafficSources),
	"ec2:ModifyLaunchTemplate":                        (*region).modifyTemplate,
	"ec2:DescribeSubnets":                             (*region).describeSubnets,
	"ec2:DescribeImages":                              (*region).describeImages,
	"ec2:DescribeInstances":                           (*region).describeInstances,
}

// run encodes the reply at once, while the region is still locked.
func (c call) run() ([]byte, *apiError) {
	document, refusal := c.handle()
	if refusal != nil {
		return nil, refusal
	}
	if document == nil {
		document = struct{}{}
	}
	var reply []byte
	var err error
	switch c.service {
	case "eks", "ssm":
		reply, err = json.Marshal(document)
	case "ec2":
		reply, err = element(c.action+"Response", document)
	default:
		reply, err = element(c.action+"Result", document)
		reply = fmt.Appendf(nil, "<%sResponse>%s</%[1]sResponse>", c.action, reply)
	}
	if err != nil {
		return nil, fail(http.StatusInternalServerError, dialectOf(c.service).serverFault, "%v", err)
	}
	return reply, nil
}

func element(name string, content any) ([]byte, error) {
	var text bytes.Buffer
	err := xml.NewEncoder(&text).EncodeElement(content, xml.StartElement{Name: xml.Name{Local: name}})
	return text.Bytes(), err
}

func encodeError(service string, refusal *apiError) ([]byte, error) {
	type detail struct{ Code, Message string }
	switch service {
	case "ec2":
		return element("Response", struct {
			Error detail `xml:"Errors>Error"`
		}{detail{refusal.code, refusal.message}})
	case "autoscaling", "sts":
		return element("ErrorResponse", struct{ Error detail }{detail{refusal.code, refusal.message}})
	case "ssm":
		return json.Marshal(map[string]string{"__type": refusal.code, "message": refusal.message})
	}
	return json.Marshal(map[string]string{"message": refusal.message})
}
