ulna_module(formats_saved USES formats_common program)
ulna_schema(formats_saved saved.fbs --scoped-enums --gen-object-api)
