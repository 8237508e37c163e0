# The tests. A folder's own rules.mk adds to TEST_PROGRAMS whatever pytest needs built.

C_TEST_SOURCES = $(sort $(shell find tests -name 'test_*.c'))
C_TESTS = $(C_TEST_SOURCES:%.c=$(BUILD)/%)

# The tests run on a build with assertions, in a folder of its own beside the ordinary one.
CHECKED = BUILD=$(BUILD)/checked ASSERTIONS=1
PYTEST = $(CHECKED) CORPUS=$(call quoted,$(CORPUS)) $(PYTHON) -m pytest \
    --numprocesses $(JOBS) --maxprocesses 8 --dist worksteal --quiet $(PYTEST_FLAGS)

.PHONY: test test-slow test-c test-setup test-programs

# Each test_NAME.c is one cmocka program.
$(C_TESTS): %: %.o $(BUILD)/libapunn.a
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(BUILD)/libapunn.a -lcmocka $(LIB_LIBS) -o $@

test-setup:
	@$(PACKAGES) build fetch test
	@sh tools/dev/setup/venv.sh $(VENV) test

test-programs: all $(TEST_PROGRAMS)

test: test-setup
	@$(MAKE) $(PARALLEL) --silent ASSERTIONS= all
	@$(MAKE) $(PARALLEL) --silent $(CHECKED) test-programs test-c
	$(PYTEST) -m 'not slow'

test-slow: test-setup
	@$(MAKE) $(PARALLEL) --silent $(CHECKED) test-programs
	$(PYTEST) -m slow

# The C tests alone, with no set-up and no Python. They get a cache folder of their own.
test-c: $(C_TESTS:=.run)

$(C_TESTS:=.run): %.run: % FORCE
	@echo $<
	@XDG_CACHE_HOME=$(call quoted,$(abspath $(BUILD))/tests/cache) $< 2>&1

# The C tests again, each time in a build of its own.
.PHONY: test-sanitizers test-threads

# A driver's LLVM gives the thread that loads it a signal stack, which AddressSanitizer would take
# for its own and try to unmap.
test-sanitizers: export ASAN_OPTIONS = use_sigaltstack=0
test-sanitizers:
	@$(PACKAGES) build test
	@$(MAKE) $(PARALLEL) --silent BUILD=$(BUILD)/sanitizers ASSERTIONS=1 test-c \
	    CFLAGS='-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all'

# Only the tests that start threads. ThreadSanitizer cannot place its memory where the kernel
# randomises addresses widely.
THREAD_TESTS = $(shell grep -lE 'pthread_create|apn_pool_|apunn_context_open' $(C_TEST_SOURCES))

test-threads:
	@$(PACKAGES) build test
	@setarch --addr-no-randomize $(MAKE) $(PARALLEL) --silent BUILD=$(BUILD)/threads ASSERTIONS=1 \
	    CFLAGS='-O1 -g1 -fsanitize=thread' $(THREAD_TESTS:%.c=$(BUILD)/threads/%.run)
