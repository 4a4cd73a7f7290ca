# Verilator's own makefile, with its run-time library and header compiled once, into RUNTIME.
include Vtop.mk

RUNTIME_OBJS = $(addprefix $(RUNTIME)/,$(VK_GLOBAL_OBJS))
RUNTIME_FLAGS := $(CXXFLAGS) $(filter-out -MMD,$(CPPFLAGS))
HEADER = $(RUNTIME)/verilated$(OPT_FAST).h

# Renamed into place, because other builds share the folder.
INTO_PLACE = $@.$$$$ && mv $@.$$$$ $@

$(RUNTIME)/%.o: | $(VERILATOR_ROOT)/include/%.cpp
	$(CXX) -Og $(RUNTIME_FLAGS) -c $| -o $(INTO_PLACE)

$(HEADER):
	echo '#include "verilated.h"' > $(INTO_PLACE)

$(HEADER).gch: | $(HEADER)
	$(CXX) $(OPT_FAST) $(RUNTIME_FLAGS) -x c++-header -c $| -o $(INTO_PLACE)

# The header takes longer to compile than a small design. Verilator sees to a large one's itself.
Vtop__ALL.o $(VK_USER_OBJS): | $(HEADER).gch
# By name only, so that clang finds no .gch: where GCC passes over a stale one, it would fail.
Vtop__ALL.o $(VK_USER_OBJS): CXXFLAGS += -I$(RUNTIME) -include $(notdir $(HEADER))

# Python may already have loaded an older libstdc++ than the compiler's.
ifeq ($(UNAME_S),Linux)
LDFLAGS += -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL
endif

product: $(VK_OBJS) $(VK_USER_OBJS) $(RUNTIME_OBJS)
	$(LINK) $^ $(LDFLAGS) $(LDLIBS) -o $@
