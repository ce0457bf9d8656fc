/* ---- Topology: what is near a GPU ------------------------------------------------------------ */

/* A machine's CPUs, NUMA nodes and PCI tree, as hwloc sees them. Immutable. */
typedef struct migrun_topology migrun_topology;

/* What counts as a socket. Slurm's numa_node_as_socket and l3cache_as_socket choose the others. */
typedef enum migrun_socket_kind {
    MIGRUN_SOCKET_PACKAGE = 0,
    MIGRUN_SOCKET_NUMA = 1,
    MIGRUN_SOCKET_L3 = 2,
} migrun_socket_kind;

/*
 * Reads the whole of this machine, CPUs that the process may not use included, or the file that
 * HWLOC_XMLFILE names. A file that cannot be read is an error, not a reason to use this machine.
 * It scans the PCI bus, so call it only when the answer is wanted.
 */
migrun_status migrun_topology_load(migrun_topology **topology, migrun_error *error);

/* Reads a topology from hwloc's XML, such as migrun_topology_to_xml() gives. */
migrun_status migrun_topology_from_xml(const char *xml, migrun_topology **topology,
                                       migrun_error *error);

/* Writes a topology as hwloc's XML. The caller releases *xml with free(). */
migrun_status migrun_topology_to_xml(const migrun_topology *topology, char **xml,
                                     migrun_error *error);

/* Releases a topology and the strings that it gave out. */
void migrun_topology_free(migrun_topology *topology);

/*
 * The CPUs near the card at a PCI address ("0000:06:00.0"; a slice's is its parent's), as the
 * kernel numbers them: "16-31,144-159". NULL where the address is NULL or not in the topology.
 * The string lives as long as the topology.
 */
const char *migrun_topology_near_cpus(const migrun_topology *topology, const char *pci);

/* The NUMA node nearest to a card. Unknown also where several are as near. */
bool migrun_topology_numa(const migrun_topology *topology, const char *pci, uint64_t *node);

/* The RDMA adapter nearest to a card ("mlx5_0"), or NULL. It lives as long as the topology. */
const char *migrun_topology_nic(const migrun_topology *topology, const char *pci);

/* How many cores there are. They are numbered from 0, socket by socket, as Slurm numbers them. */
size_t migrun_topology_core_count(const migrun_topology *topology);

/* Whether a core is near a card. No core is near an address that is not in the topology. */
bool migrun_topology_core_is_near(const migrun_topology *topology, size_t core, const char *pci);

/* The socket that holds a core, numbered from 0. False where there is no such core or socket. */
bool migrun_topology_core_socket(const migrun_topology *topology, size_t core,
                                 migrun_socket_kind kind, uint64_t *socket);

/* ---- Shares: the host, divided among slots --------------------------------------------------- */

/* Each slot's part of the CPUs, host memory and RDMA adapters. Immutable. */
typedef struct migrun_shares migrun_shares;

enum {
    MIGRUN_SHARE_NICS = 1 << 0, /* find adapters too, which scans the PCI bus if there are any */
};

/*
 * Divides what the calling process may use among `count` slots. slots[i] is the device of slot i;
 * a device that has several slots is named once for each. `flags` is 0 or MIGRUN_SHARE_NICS.
 *
 * Slots get disjoint sets of whole cores near their card, in proportion to their part of it, and
 * share cores only where there are fewer cores than slots. Host memory, as far as cgroups allow
 * it, is divided in the same proportion. HWLOC_XMLFILE is honoured. The result does not refer to
 * the devices, and its strings live as long as it does.
 */
migrun_status migrun_shares_divide(const migrun_device *const *slots, size_t count, unsigned flags,
                                   migrun_shares **shares, migrun_error *error);

void migrun_shares_free(migrun_shares *shares);

/* A slot's CPUs, as the kernel numbers them: "0-3,64-67". NULL where there is no such slot. */
const char *migrun_shares_cpus(const migrun_shares *shares, size_t slot);

/* How many CPUs migrun_shares_cpus() lists. */
size_t migrun_shares_cpu_count(const migrun_shares *shares, size_t slot);

/* A slot's bytes of host memory. */
bool migrun_shares_host_memory(const migrun_shares *shares, size_t slot, uint64_t *bytes);

/*
 * A slot's RDMA adapter ("mlx5_0"): the nearest, with cards spread over those that are equally
 * near. NULL where there is none, or without MIGRUN_SHARE_NICS.
 */
const char *migrun_shares_nic(const migrun_shares *shares, size_t slot);

/* That adapter as a value for UCX_NET_DEVICES ("mlx5_0:1" or "mlx5_0:1,ib0"), or NULL. */
const char *migrun_shares_net_devices(const migrun_shares *shares, size_t slot);

/* False where HWLOC_XMLFILE describes another machine, whose CPUs nothing here can be bound to. */
bool migrun_shares_bindable(const migrun_shares *shares);

/*
 * Binds the calling thread, and what it starts from now on, to a slot's CPUs. It does nothing
 * where the shares are not bindable, and may be called between fork() and exec().
 */
migrun_status migrun_shares_bind(const migrun_shares *shares, size_t slot, migrun_error *error);
