"""The vocabulary of SQL. Patterns apply to a statement's lower-case tokens, joined by spaces."""

import re

QUERY = re.compile(r"(select|with|values|table|show|explain|describe|desc)\b|copy .* to stdout\b")
HARMLESS = re.compile(
    r"use \S+|status|begin( transaction)?( read only)?|start transaction read only|commit|rollback|end|quit|exit"
    r"|(check|checksum) table [\w .,\"]+"
    r"|set (session |local )?(statement_timeout|lock_timeout|search_path|time ?zone|work_mem|max_execution_time) [^,]*"
    r"|pragma (\w+ \. )?((table_x?info|table_list|index_(list|x?info)|foreign_key_(list|check)|integrity_check"
    r"|quick_check)( \( \S+ \))?|journal_mode|page_count|page_size|freelist_count|user_version|schema_version|encoding"
    r"|database_list|compile_options|foreign_keys|synchronous|auto_vacuum|cache_size|busy_timeout|wal_autocheckpoint)"
)
CHANGES = re.compile(
    r'(?<!")\b(insert(?! \()|update|delete|merge|into|create|program|execute|refresh|share|next value)\b'
)
LOSES_DATA = re.compile(
    r"^(drop|truncate|delete|purge|revoke|shutdown|reset (master|slave|replica|binary))\b|\bdelete from\b"
    r"|^alter .*\b(drop(?! (not|default)\b)|truncate|nologin|account lock|discard tablespace|allow_connections false)\b"
    r"|\bpg_drop_replication_slot\b|^do .*\b(drop|truncate)\b"
)
ACTS = re.compile(
    r"pg_(terminate|cancel|read|drop|create|advisory|stat_reset|sleep)\w*|lo_\w+|nextval|setval|dblink\w*"
)
SECRET = re.compile(
    r"pg_shadow|pg_authid|pg_user_mappings?|authentication_string|global_priv|subconninfo|primary_conninfo|rolpassword"
    r"|(\w+_)?(passwd|password|secret|token|(api|private|secret|access)_key)(_?hash|_digest|_encrypted)?|\w+_(pass|pwd)"
    r"|(salted|pw|pwd|pass)_hash|api_keys|\w+_apikeys|session_(key|data)|ir_config_parameter"
)
# Tables with a password, a key or a session in some column.
SECRET_ROWS = re.compile(
    r"(?!pg_user$|pg_stat)(\w+_)?(users?|accounts?|admins?|sessions?|[a-z]*tokens?|credentials?|secrets?|(api)?keys|servers?"
    r"|providers?|acquirers?|integrations?|webhooks?|data_?sources?|connections?|oauth\w*|master_info)|pg_subscription"
    r"|credentials_\w+|ci_\w*variables|roles|pg_hba_file_rules|core_config_data|wp_options"
    r"|otp_\w+device|socialaccount_socialapp|mailbox|radcheck"
)
SECRET_SETTING = re.compile(r"(?i)primary_conninfo|wsrep_sst_auth|ssl_passphrase_command")

_KEYWORDS = """
    select from where and or not in exists any all some as on using join lateral over filter values by having when
    then else case between like ilike is union intersect except distinct limit offset group explain analyze array row
    interval copy materialized index key partition rollup cube sets against match numeric decimal varchar char timestamp
"""
_FUNCTIONS = """
    count sum avg min max round trunc truncate floor ceil ceiling abs mod power sqrt ln log exp sign random rand
    greatest least coalesce nullif ifnull isnull if iif cast convert typeof total stddev variance mode bool_and bool_or
    percentile_cont percentile_disc row_number rank dense_rank ntile lag lead first_value last_value string_agg
    group_concat unnest generate_series cardinality length char_length octet_length lower upper initcap left right
    substr substring substring_index trim ltrim rtrim btrim lpad rpad replace translate concat concat_ws format printf
    position strpos instr locate split_part starts_with repeat reverse md5 hex encode decode ascii chr field
    now age extract date time datetime strftime julianday unixepoch clock_timestamp statement_timestamp timezone
    curdate curtime year month week day hour minute second datediff timediff timestampdiff unix_timestamp from_unixtime
    sec_to_time time_to_sec utc_timestamp justify_interval make_interval version sqlite_version database schema user
    connection_id row_to_json obj_description col_description format_type format_bytes mxid_age host
    pg_size_pretty pg_size_bytes pg_is_in_recovery pg_is_wal_replay_paused pg_blocking_pids pg_backend_pid pg_typeof
    pg_postmaster_start_time pg_conf_load_time pg_wal_lsn_diff pg_xlog_location_diff pg_walfile_name pg_ls_waldir
    pg_relation_filepath pg_tablespace_location pg_encoding_to_char pg_table_is_visible pg_current_logfile
    txid_current_snapshot txid_snapshot_xmin pg_current_snapshot pg_ls_logdir pg_ls_tmpdir pg_ls_archive_statusdir
    pg_relation_filenode pg_partition_tree pg_options_to_table width_bucket string_to_array corr div
    formatreadablesize formatreadablequantity today yesterday todate tostartofhour uniq countif sumif hostname uptime
"""
_NAMES = frozenset((_KEYWORDS + _FUNCTIONS).split())
_FAMILIES = re.compile(
    r"pg_\w+_size|pg_(get|stat_get|last|current_wal|current_xlog|control)_\w+|has_\w+_privilege|pragma_table_\w+"
    r"|current_(setting|database|schemas?|user|date|time|timestamp)|to_(char|date|timestamp|number|jsonb?|reg\w+)"
    r"|(jsonb?|array|regexp|date|inet)_\w+|quote_(ident|literal)"
)


def reads_only(function: str) -> bool:
    """Whether a name before a parenthesis is a keyword, or a built-in function without side effects."""
    return function in _NAMES or bool(_FAMILIES.fullmatch(function))
