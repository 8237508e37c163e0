/* An Oclgrind plugin that appends what each launch does to the file that RIG_COUNTS names:
 *
 *   launch GROUPS WAVES LOADED STORED     waves to a work-group; bytes of global memory
 *   reads BUFFER LOW HIGH                 the addresses that one instruction reached in a buffer
 *   writes BUFFER LOW HIGH
 *   runs TIMES WIDTH VARIES TEXT          an instruction, over the first work-group's waves
 *
 * A wave runs an instruction as often as its busiest work-item does. An instruction varies if two
 * work-items of a wave get different results from it, or give it different addresses. */
#define CL_TARGET_OPENCL_VERSION 120
#include <oclgrind/Context.h>
#include <oclgrind/KernelInvocation.h>
#include <oclgrind/Memory.h>
#include <oclgrind/Plugin.h>
#include <oclgrind/WorkItem.h>

#include <algorithm>
#include <array>
#include <fstream>

using namespace oclgrind;

namespace
{

constexpr size_t WAVE = 64;

struct Lane {
    size_t runs;
    uint64_t history; /* a hash of results and addresses */

    void note(uint64_t value)
    {
        history = (history ^ value) * 0x100000001b3;
    }
};

struct Profile {
    unsigned width;
    std::vector<std::array<Lane, WAVE>> waves;
};

struct Traffic {
    size_t bytes;
    std::map<std::pair<const llvm::Instruction *, size_t>, std::pair<size_t, size_t>> reach;
};

size_t volume(Size3 size)
{
    return size.x * size.y * size.z;
}

class Counter : public Plugin
{
  public:
    using Plugin::Plugin;

    /* This also has the work-groups run in order. */
    bool isThreadSafe() const override
    {
        return false;
    }

    void kernelBegin(const KernelInvocation *launch) override
    {
        group = launch->getLocalSize();
        in_first_group = true;
        loads = stores = {};
        profiles.clear();
    }

    void workGroupComplete(const WorkGroup *) override
    {
        in_first_group = false;
    }

    void memoryLoad(const Memory *memory, const WorkItem *item, size_t address,
                    size_t size) override
    {
        access(loads, memory, item, address, size);
    }

    void memoryStore(const Memory *memory, const WorkItem *item, size_t address, size_t size,
                     const uint8_t *) override
    {
        access(stores, memory, item, address, size);
    }

    void instructionExecuted(const WorkItem *item, const llvm::Instruction *instruction,
                             const TypedValue &result) override
    {
        if (in_first_group) {
            Lane &lane = lane_of(item, instruction, result.num);
            lane.runs++;
            for (unsigned index = 0; index < result.size * result.num; index++) {
                lane.note(result.data[index]);
            }
        }
    }

    void kernelEnd(const KernelInvocation *launch) override
    {
        std::ofstream file(getenv("RIG_COUNTS"), std::ios::app);
        file << "launch " << volume(launch->getNumGroups()) << ' ' << wave_count() << ' '
             << loads.bytes << ' ' << stores.bytes << '\n';
        print(file, "reads", loads);
        print(file, "writes", stores);
        for (const auto &[instruction, profile] : profiles) {
            print(file, instruction, profile);
        }
    }

  private:
    Size3 group;
    bool in_first_group = false;
    Traffic loads, stores;
    std::unordered_map<const llvm::Instruction *, Profile> profiles;

    size_t wave_count() const
    {
        return (volume(group) + WAVE - 1) / WAVE;
    }

    Lane &lane_of(const WorkItem *item, const llvm::Instruction *instruction, size_t width)
    {
        Profile &profile = profiles[instruction];
        profile.width = std::max<unsigned>(profile.width, width);
        profile.waves.resize(wave_count());

        Size3 place = item->getLocalID();
        size_t index = place.x + group.x * (place.y + group.y * place.z);
        return profile.waves[index / WAVE][index % WAVE];
    }

    void access(Traffic &traffic, const Memory *memory, const WorkItem *item, size_t address,
                size_t size)
    {
        const llvm::Instruction *instruction = item->getCurrentInstruction();
        if (in_first_group && memory->getAddressSpace() != AddrSpacePrivate) {
            lane_of(item, instruction, size / sizeof(float)).note(address);
        }

        /* Constant memory is part of it. */
        if (memory->getAddressSpace() == AddrSpaceGlobal) {
            traffic.bytes += size;
            auto place = std::pair(instruction, memory->extractBuffer(address));
            auto &[low, high] = traffic.reach.try_emplace(place, address, address).first->second;
            low = std::min(low, address);
            high = std::max(high, address + size);
        }
    }

    static void print(std::ostream &file, const char *kind, const Traffic &traffic)
    {
        for (const auto &[place, range] : traffic.reach) {
            file << kind << ' ' << place.second << ' ' << range.first << ' ' << range.second
                 << '\n';
        }
    }

    static void print(std::ostream &file, const llvm::Instruction *instruction,
                      const Profile &profile)
    {
        size_t runs = 0;
        bool varies = false;
        for (const auto &wave : profile.waves) {
            const Lane &busiest = *std::max_element(wave.begin(), wave.end(),
                                                    [](Lane a, Lane b) { return a.runs < b.runs; });
            runs += busiest.runs;
            varies |= std::any_of(wave.begin(), wave.end(), [&](Lane lane) {
                return lane.runs && lane.history != busiest.history;
            });
        }

        std::ostringstream text;
        dumpInstruction(text, instruction);
        std::string line = text.str();
        file << "runs " << runs << ' ' << profile.width << ' ' << varies << ' '
             << line.substr(0, line.find('\n')) << '\n';
    }
};

std::map<Context *, std::unique_ptr<Counter>> counters;

} // namespace

extern "C" void initializePlugins(Context *context)
{
    counters[context] = std::make_unique<Counter>(context);
    context->registerPlugin(counters[context].get());
}

extern "C" void releasePlugins(Context *context)
{
    context->unregisterPlugin(counters[context].get());
    counters.erase(context);
}
