package opensm

import "github.com/weft-fabric/weft/internal/migrate"

// needless lists, by reason, the options that have no counterpart whatever their value.
var needless = migrate.Reasons{
	{Reason: "Weft keeps an event log in its state folder: see weft events", Options: "log_* force_log_flush accum_log_file per_module_logging_file dump_files_dir " +
		"suppress_sl2vl_mad_status_errors event_db_dump_file"},
	{Reason: "Weft sizes its window and its retries as it goes", Options: "max_wire_smps* max_smps_timeout *transaction_timeout transaction_retries max_msg_fifo_timeout single_thread"},
	{Reason: "run Weft as a service, and use its commands", Options: "daemon console console_port exit_on_fatal"},
	{Reason: "Weft always keeps LIDs, routes and registrations across changes and restarts", Options: "honor_guid2lid_file use_ucast_cache sa_db_file sa_db_dump " +
		"fsync_high_avail_files keep_pkey_indexes"},
	{Reason: "Weft follows traps, and reads the fabric back as it goes", Options: "force_heavy_sweep sweep_on_trap"},
	{Reason: "a standby polls its master four times a second", Options: "sminfo_polling_timeout polling_retry_number"},
	{Reason: "it tunes one of OpenSM's engines, and Weft's need no tuning", Options: "port_profile_switch_nodes connect_roots quasi_ftree_indexing max_reverse_hops " +
		"do_mesh_analysis nue_* port_shifting scatter_ports guid_routing_order_no_scatter torus_config cn_guid_file io_guid_file ids_guid_file lid_matrix_dump_file"},
	{Reason: "Weft always does this where it can", Options: "use_optimized_slvl use_mfttop consolidate_ipv6_snm_req drop_event_subscriptions *_validation"},
	{Reason: "Weft uses only the keys that it was given", Options: "m_key_lookup"},
	{Reason: "OpenSM does not act on it either", Options: "qos*_max_vls"},
	{Reason: "it counts only with perfmgr or congestion_control, which are reported by themselves", Options: "perfmgr_* cc_*"},
}

// fixed gives the options that Weft behaves by for one value only, with what to do about another.
var fixed = map[string]struct{ value, remedy string }{
	"guid":                                {"0", "name the port with device, as in mlx5_0:1"},
	"lmc_esp0":                            {"FALSE", "a switch has one LID"},
	"sm_sl":                               {"0", "hosts reach the manager on service level 0"},
	"packet_life_time":                    {"18", "Weft sets 18"},
	"subnet_timeout":                      {"18", "Weft sets 18"},
	"vl_stall_count":                      {"7", "Weft sets 7"},
	"leaf_vl_stall_count":                 {"7", "Weft sets 7"},
	"head_of_queue_lifetime":              {"18", "Weft sets 18"},
	"leaf_head_of_queue_lifetime":         {"16", "Weft sets 16"},
	"local_phy_errors_threshold":          {"8", "Weft sets 8"},
	"overrun_errors_threshold":            {"8", "Weft sets 8"},
	"force_link_speed":                    {"15", "Weft lets links train as they can: see links for a floor"},
	"force_link_speed_ext":                {"31", "Weft lets links train as they can: see links for a floor"},
	"force_link_width":                    {"255", "Weft lets links train as they can: see links for a floor"},
	"fdr10":                               {"1", "Weft lets links train as they can"},
	"avoid_throttled_links":               {"FALSE", "see links, which can quarantine slow ones"},
	"sm_assigned_guid":                    {"0", "Weft chooses the alias GUIDs that it assigns"},
	"reassign_lids":                       {"FALSE", "Weft keeps the LIDs that it finds: see lids"},
	"lash_start_vl":                       {"0", "lash starts at lane 0"},
	"ignore_other_sm":                     {"FALSE", "Weft never writes beside another master"},
	"sm_inactive":                         {"FALSE", "see weft run --observe"},
	"babbling_port_policy":                {"FALSE", "see trap-limit"},
	"use_original_extended_sa_rates_only": {"FALSE", "paths give a link's true rate: a rule under qos can limit it"},
	"max_rate_enum":                       {"63", "paths give a link's true rate: a rule under qos can limit it"},
	"perfmgr":                             {"FALSE", "its settings are not converted: see counters"},
	"congestion_control":                  {"FALSE", "Weft leaves congestion control as it finds it"},
	"enable_quirks":                       {"FALSE", "a rule under qos can limit the MTU of old adapters"},
	"no_clients_rereg":                    {"FALSE", "Weft asks a host to register again only when it must"},
	"disable_multicast":                   {"FALSE", "Weft always routes multicast"},
}

// remedies say what to do about some of the options that are never supported.
var remedies = map[string]string{
	"virt_enabled":       "Weft does not manage NVIDIA's virtual ports: keep OpenSM if guests rely on them",
	"event_plugin_name":  "consume Weft's events from NATS instead",
	"prefix_routes_file": "Weft gives no paths to other subnets",
}
