.PHONY: bench bench-scale build chaos histories demo dist quick race rehearsals test test-external test-recordings test-released workloads bin/poolroll bin/poolroll-karpenter bin/poolroll-sandbox

build: bin/poolroll bin/poolroll-sandbox

demo:
	@examples/demo/build.sh
	@examples/demo/run.sh

# Every test that needs no sandbox: sandboxtest.Start skips under -short. The tests of e2e/ and
# external/ run the binaries, so they are not even linked. GOGC trades memory for the toolchain's time.
# The two slowest packages come first, so that the others are linked while they run.
quick:
	GOGC=400 GOMEMLIMIT=6GiB go test -short -p 3 -vet=off -ldflags='-s -w' $(RACE) $(TESTFLAGS) ./workers ./workflows \
		$$(go list -e -find ./... | grep -Ev '/poolroll/(e2e|external)(/|$$)')

# The race detector compiles every dependency again, which takes a third less time with no inlining.
race: RACE = -race -gcflags='all=-l -dwarf=false'
race: quick

# The tests run the binaries, which Go's test cache knows nothing of. Many run whole clusters
# and mostly wait, so how many run at once goes by memory and not by cores. In e2e/, -parallel
# counts large tests, and twice as many small ones run in their place.
GO_TEST = test -count=1 -p 2 -parallel 3 -timeout 45m -ldflags='-s -w' $(TESTFLAGS)
test: build
	go $(GO_TEST) -skip '^Test(Chaos$$|Workloads$$|Rehearsals$$|Karpenter)' $$(go list -e ./... | grep -Ev '/poolroll/external(/|$$)')
	go -C sandbox $(GO_TEST) ./...

# These need other programs on PATH. .ci/run lists and installs them.
test-external: build bin/poolroll-karpenter
	go $(GO_TEST) ./external/...
	go $(GO_TEST) -run '^TestKarpenter' ./e2e

# docs/clouds.md describes this one.
test-recordings: build
	@test -d '$(RECORDINGS)' || { echo 'name the folder of recordings: make test-recordings RECORDINGS=DIR' >&2; exit 2; }
	RECORDINGS='$(abspath $(RECORDINGS))' go $(GO_TEST) -v -run '^TestRecorded' ./providers/... ./e2e

# docs/crashes.md describes these three.
SEEDS = 1-50,1001-1010
SIDE_BY_SIDE = 6
chaos: build bin/poolroll-karpenter
	go $(GO_TEST) -timeout 0 -v -run '^TestChaos$$' ./e2e -seeds '$(SEEDS)' -side-by-side '$(SIDE_BY_SIDE)'

HISTORIES = latest
histories: build
	go $(GO_TEST) -run '^TestSaveHistories$$' ./e2e -histories '$(CURDIR)/workflows/testdata/histories/$(HISTORIES)'

RELEASED = c6616c6
test-released: bin/poolroll-$(RELEASED) build
	go $(GO_TEST) -v -run '^TestReleasedWorkIsTakenOver$$' ./e2e -released 'poolroll-$(RELEASED)'

# docs/workloads.md describes this one. Its seeds wait more than those of chaos do.
workloads: SIDE_BY_SIDE = 10
workloads: build bin/poolroll-karpenter
	go $(GO_TEST) -timeout 0 -v -run '^TestWorkloads$$' ./e2e -seeds '$(SEEDS)' -side-by-side '$(SIDE_BY_SIDE)'

# docs/rehearse.md describes this one. Each seed has a sandbox of its own, and its time is compared.
rehearsals: SEEDS = 1-50
rehearsals: SIDE_BY_SIDE = 4
rehearsals: build bin/poolroll-karpenter
	go $(GO_TEST) -timeout 0 -v -run '^TestRehearsals$$' ./e2e -seeds '$(SEEDS)' -side-by-side '$(SIDE_BY_SIDE)'

# docs/performance.md describes these two. The first needs kubectl.
CASES = .
RUNS = 1
bench: build bin/poolroll-karpenter
	go $(GO_TEST) -timeout 0 -run '^$$' -benchtime 1x -bench '^BenchmarkRoll$$/($(CASES))' ./external -runs '$(RUNS)' -workloads '$(or $(WORKLOADS),0)'

bench-scale: build
	go $(GO_TEST) -timeout 0 -run '^$$' -benchtime 1x -bench '^BenchmarkScale$$/($(CASES))' ./external

# docs/deploy.md describes these.
dist: export VERSION = $(shell git describe --tags --always --dirty)
dist: export PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist: export DIST = dist
dist: export RELEASE_BUILD = CGO_ENABLED=0 go build -trimpath
dist:
	@deploy/dist.sh

bin/poolroll:
	@$(call go-build,.,./cmd/poolroll,)

# A release never changes, so it is built once. Today's flags let the build cache serve its dependencies.
bin/poolroll-$(RELEASED): SOURCE = .tools/poolroll-$(RELEASED)
bin/poolroll-$(RELEASED):
	rm -rf $(SOURCE) && mkdir -p $(SOURCE) bin
	@git archive -o $(SOURCE)/source.tar '$(RELEASED)^{commit}' || { \
		echo 'cannot build the release: git cannot read its commit, $(RELEASED).' >&2; \
		echo 'In a shallow clone, run git fetch --unshallow. An exported copy has no history, so clone the repository.' >&2; exit 2; }
	tar -x -f $(SOURCE)/source.tar -C $(SOURCE)
	go -C $(SOURCE) build -buildvcs=false -ldflags='-s -w' -o poolroll ./cmd/poolroll
	mv $(SOURCE)/poolroll $@ && rm -rf $(SOURCE)

# Without these the API server calls itself v0.0.0.
KUBERNETES = k8s.io/component-base/version
export KUBERNETES_VERSION = -X $(KUBERNETES).gitVersion=v1.36.3 -X $(KUBERNETES).gitMajor=1 -X $(KUBERNETES).gitMinor=36
bin/poolroll-sandbox:
	@$(call go-build,sandbox,./cmd/poolroll-sandbox,$(KUBERNETES_VERSION))

# Only a sandbox with a Karpenter pool needs this one.
bin/poolroll-karpenter:
	@$(call go-build,sandbox/karpenter,.,)

# go-build MODULE,PACKAGE,LDFLAGS replaces the target in one step, so a running test never finds
# half a binary. It builds over a hard link to the old one, which lets Go skip a needless link.
# GOGC trades memory for the compiler's time.
go-build = echo "building $@" && mkdir -p bin && new="$@.$$$$" && trap 'rm -f "$$new"' EXIT && \
	{ [ ! -e $@ ] || ln $@ "$$new"; } && \
	GOGC=400 GOMEMLIMIT=3GiB go -C $(1) build -ldflags='-s -w $(3)' -o "$(CURDIR)/$$new" $(2) && \
	{ [ "$$new" -ef $@ ] || mv -f "$$new" $@; }
